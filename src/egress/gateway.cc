#include "egress/gateway.h"

#include "base/defer.h"
#include "egress/name_service.h"
#include "egress/passage.h"

namespace berth::egress {
namespace {

// Past either limit, connections wait in the listener's backlog.
constexpr size_t kMaxConnections = 512;
constexpr auto kConnectionInterval = 1ms;
constexpr size_t kLargeBodiesAtOnce = 4;

}  // namespace

struct Gateway::State {
  Context context;
  Signal policy_changed;
  Turns connections;
  size_t open = 0;
};

Gateway::Gateway(const Executor& executor, Context context, UniqueFd tcp, UniqueFd udp)
    : state_(std::make_shared<State>(std::move(context), Signal(executor),
                                     Turns(executor, kMaxConnections))),
      tasks_(executor) {
  state_->context.large_bodies = std::make_unique<Turns>(executor, kLargeBodiesAtOnce);
  tasks_.Spawn(Listen(state_, std::move(tcp)));
  tasks_.Spawn(ServeDnsOverUdp({state_, &state_->context}, std::move(udp)));
}

void Gateway::SetPolicy(std::shared_ptr<const policy::Policy> policy) {
  state_->context.policy = std::move(policy);
  state_->policy_changed.NotifyAll();
}

Time Gateway::active() const { return state_->context.active; }
bool Gateway::in_use() const { return state_->open > 0; }

Task<> Gateway::Listen(std::shared_ptr<State> state, UniqueFd listener) {
  const Executor executor = co_await asio::this_coro::executor;
  Descriptor acceptor(executor, listener.Release());
  Rate rate(2 * kMaxConnections, kConnectionInterval);
  TaskSet connections(executor);
  while (true) {
    auto turn = co_await state->connections.Take();
    http::Stream guest = (co_await http::Accept(acceptor)).first;
    connections.Spawn(Serve(state, std::move(guest), std::move(turn)));
    co_await Sleep(rate.Take(1h));
  }
}

Task<> Gateway::Serve(std::shared_ptr<State> state, http::Stream guest,
                      std::shared_ptr<void> turn) {
  const std::shared_ptr<void> held = std::move(turn);  // Released before the state is.
  const http::Endpoint to = http::LocalEndpoint(guest.socket.native_handle());
  if (to.port() == 53)
    co_return co_await ServeDnsOverTcp({state, &state->context}, std::move(guest));
  ++state->open;
  const Defer close([&] { --state->open; });
  Passage passage(state->context, std::move(guest), to);
  const auto revoked = [&]() -> Task<> {
    do {
      co_await state->policy_changed.Wait();
    } while (passage.StillStands());
  };
  co_await Race(passage.Run(), revoked());
}

}  // namespace berth::egress
