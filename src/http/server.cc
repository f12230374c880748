#include "http/server.h"

#include "base/log.h"
#include "base/random.h"

namespace berth::http {
namespace {

Task<Result<>> Answer(Exchange& exchange, const Handler& handler) {
  exchange.request = CO_TRY(co_await exchange.connection.ReadRequest());
  co_return co_await handler(exchange);
}

// A proxy's or a client's own, so that its log and ours can be matched.
std::string RequestId(const Headers& headers) {
  const std::string_view given = headers.Get("X-Request-Id");
  return IsWord(given, "-_.") && given.size() <= 64 ? std::string(given) : RandomId(16);
}

class Seat;
using Seats = std::list<Seat*>;

struct Service {
  Handler handler;
  ServeOptions options;
  Seats waiting;  // For their clients, the longest first.
  Seats working;
  Seats evicted;
  std::map<std::string, size_t> shares;  // Of `working`, by owner.

  size_t most_working() const { return options.max_connections / 8 * 7; }
};

// One connection's place within `max_connections`.
class Seat {
 public:
  Seat(const Executor& executor, Service& service)
      : service_(service),
        list_(&service.waiting),
        place_(list_->insert(list_->end(), this)),
        eviction_(executor) {
    if (service.waiting.size() + service.working.size() > service.options.max_connections) {
      service.waiting.front()->Evict();
    }
  }
  Seat(const Seat&) = delete;
  ~Seat() { list_->erase(place_); }

  // It is safe from eviction for as long as the result lives, which must not outlive it.
  Result<std::shared_ptr<void>> Work() {
    if (evicted()) return Fail(Code::kCanceled, "the connection was closed to make room");
    const size_t most = service_.most_working();
    if (service_.working.size() >= most) {
      MoveTo(service_.waiting);
      return Fail(Code::kUnavailable,
                  "the server is at its limit of {} requests and streams at once; retry shortly",
                  most);
    }
    MoveTo(service_.working);
    return std::shared_ptr<void>(this, [this](void*) { Rest(); });
  }

  Result<> Charge(const std::string& owner) {
    size_t& share = service_.shares[owner];
    if (share / 7 > service_.most_working() - service_.working.size()) {
      return Fail(Code::kResourceExhausted,
                  "this tenant has {} requests and streams open, which is its share of the "
                  "server's limit; retry shortly",
                  share);
    }
    ++*(share_ = &share);
    return {};
  }

  Task<> WaitForEviction() {
    while (!evicted()) co_await eviction_.Wait();
  }

 private:
  bool evicted() const { return list_ == &service_.evicted; }

  void Rest() {
    if (share_ != nullptr) --*std::exchange(share_, nullptr);
    MoveTo(service_.waiting);
  }

  void Evict() {
    MoveTo(service_.evicted);
    eviction_.NotifyAll();
  }

  void MoveTo(Seats& list) { list.splice(list.end(), *std::exchange(list_, &list), place_); }

  Service& service_;
  Seats* list_;
  Seats::iterator place_;
  size_t* share_ = nullptr;
  Signal eviction_;
};

Task<> Attend(Stream stream, Endpoint peer, const Service& service, Seat& seat) {
  if (service.options.secure && !co_await service.options.secure(stream)) co_return;
  co_await Converse(std::move(stream), peer, [&](Exchange& exchange) -> Task<Result<>> {
    const auto or_retry = [&exchange](auto outcome) {
      if (!outcome) exchange.reply_headers.Add("Retry-After", "1");
      return outcome;
    };
    exchange.id = RequestId(exchange.request.headers);
    exchange.work = CO_TRY(or_retry(seat.Work()));
    exchange.charge = [&seat, or_retry](const auto& owner) { return or_retry(seat.Charge(owner)); };
    exchange.target = CO_TRY(Target::Parse(exchange.request.target));
    co_return co_await service.handler(exchange);
  });
}

Task<> Receive(Stream stream, Endpoint peer, std::shared_ptr<Service> service) {
  Seat seat(co_await asio::this_coro::executor, *service);
  co_await Race(Attend(std::move(stream), peer, *service, seat), seat.WaitForEviction());
}

}  // namespace

Task<> Converse(Stream stream, Endpoint peer, Handler handler) {
  const auto connection = Connection::Create(std::move(stream));
  do {
    Exchange exchange{.peer = peer, .connection = *connection};
    const Result<> answered = co_await Answer(exchange, handler);
    exchange.work.reset();
    if (!answered && !connection->begun() && answered.error().code != Code::kCanceled) {
      std::ignore = co_await exchange.Reply(ErrorResponse(answered.error()));
    }
    if (!connection->ended()) co_return;
    while (connection->incoming().head_done() && !connection->incoming().done() &&
           !connection->incoming().expects_continue && co_await connection->ReadSome()) {
    }
    co_await Yield();  // Pipelined requests could be answered without ever waiting.
  } while (connection->reusable());
  co_await connection->Finish();
}

void Exchange::Begin(ResponseHead head, std::optional<uint64_t> length) {
  for (const auto& [name, value] : reply_headers) head.headers.Set(name, value);
  connection.BeginResponse(head, length);
}

Task<Result<>> Exchange::Reply(Response response) {
  work.reset();
  Begin({response.status, std::move(response.headers)}, response.body.size());
  co_return co_await connection.End(response.body);
}

Error ForClient(const Exchange& exchange, Error error) {
  if (error.code != Code::kInternal && error.code != Code::kBadGateway &&
      error.code != Code::kDeadlineExceeded) {
    return error;
  }
  LogLine("error", error.message,
          {{"requestID", exchange.id},
           {"method", exchange.request.method},
           {"path", exchange.target.path}});
  error = NoticeFullDisk(std::move(error));
  if (error.code == Code::kDiskFull) return error;
  return {error.code,
          fmt::format("the server failed; its log has the cause under [{}]", exchange.id)};
}

Task<> Serve(UniqueFd listener, Handler handler, ServeOptions options) {
  const Executor executor = co_await asio::this_coro::executor;
  Descriptor acceptor(executor, listener.Release());
  const auto service = std::make_shared<Service>(std::move(handler), std::move(options));
  TaskSet conversations(executor);
  while (true) {
    auto [stream, peer] = co_await Accept(acceptor);
    if (service->options.admit && !service->options.admit(peer)) continue;
    conversations.Spawn(Receive(std::move(stream), peer, service));
    if (!service->evicted.empty()) co_await Yield();  // Lets them close their sockets.
  }
}

}  // namespace berth::http
