// Calls wait for their replies, as SQLite's wait for the disk. So that an outage holds up the
// server only once, a failed connection is made anew on another thread, and calls fail at once
// until then.
#include <dlfcn.h>
#include <poll.h>
#include <postgresql/libpq-fe.h>
#include <sys/socket.h>

#include <future>
#include <map>

#include "base/base64.h"
#include "base/log.h"
#include "records/connection.h"
#include "records/postgres_schema.h"

namespace berth::records {
namespace {

// libpq brings twenty other libraries, which take longer to load than most commands take to run. So
// only a cluster loads it, and each function is looked up at its first call.
#define PQ(name)                                                   \
  [] {                                                             \
    static void* const function = dlsym(RTLD_DEFAULT, "PQ" #name); \
    return reinterpret_cast<decltype(&PQ##name)>(function);        \
  }()

struct Free {
  void operator()(PGconn* link) const { PQ(finish)(link); }
  void operator()(PGresult* reply) const { PQ(clear)(reply); }
};
using Link = std::unique_ptr<PGconn, Free>;
using Reply = std::unique_ptr<PGresult, Free>;

constexpr Oid kBigint = 20, kInteger = 23, kText = 25, kNumeric = 1700;
constexpr auto kReplyTime = 3s;
constexpr auto kMigrationTime = 10min;
constexpr char kEncoded = '\x01';

// Only Sync waits for the disk. The timeouts free the locks of a node that has been cut off.
// A plan is kept, and one that was made while a table was small would go on reading all of it.
constexpr const char* kSessionSettings =
    "SET synchronous_commit = off; SET client_min_messages = error; SET client_encoding = UTF8; "
    "SET default_transaction_isolation = 'read committed'; SET jit = off; "
    "SET enable_seqscan = off; "
    "SET idle_in_transaction_session_timeout = '2s'";

std::string_view FirstLine(const char* message) { return Cut(message, '\n').first; }

Result<Link> Connect(const std::string& url, const std::string& authority_file) {
  // What the URL says takes the place of what comes before it.
  const std::array<const char*, 8> names = {
      "gssencmode",  "connect_timeout", "tcp_user_timeout", "application_name", "sslmode",
      "sslrootcert", "dbname"};
  const std::array<const char*, 8> values = {"disable",
                                             "3",
                                             "10000",
                                             "berth",
                                             authority_file.empty() ? "" : "verify-full",
                                             authority_file.c_str(),
                                             url.c_str()};
  Link link(PQ(connectdbParams)(names.data(), values.data(), /*expand_dbname=*/1));
  if (PQ(status)(link.get()) != CONNECTION_OK ||
      PQ(resultStatus)(Reply(PQ(exec)(link.get(), kSessionSettings)).get()) != PGRES_COMMAND_OK) {
    return Fail(Code::kUnavailable, "cannot reach the database: {}",
                FirstLine(PQ(errorMessage)(link.get())));
  }
  PQ(setnonblocking)(link.get(), 1);
  return link;
}

std::string WithDollars(std::string_view sql) {
  std::string translated;
  int count = 0;
  for (size_t at = 0; at < sql.size(); ++at) {
    const char next = at + 1 < sql.size() ? sql[at + 1] : ' ';
    if (sql[at] == '?') {
      translated += std::isdigit(next) != 0 ? "$" : fmt::format("${}", ++count);
    } else if (sql[at] != '+' || std::isalpha(next) == 0) {
      translated += sql[at];
    }
  }
  return translated;
}

// PostgreSQL's text can hold neither a NUL nor invalid UTF-8.
std::string Storable(const std::string& text) {
  const bool plain = !text.starts_with(kEncoded) && !text.contains('\0') && ValidUtf8(text) == text;
  return plain ? text : kEncoded + Base64Encode(text);
}

Result<Cell> CellOf(const PGresult* reply, int row, int column) {
  if (PQ(getisnull)(reply, row, column) != 0) return Cell();
  const std::string_view text(PQ(getvalue)(reply, row, column), PQ(getlength)(reply, row, column));
  const Oid type = PQ(ftype)(reply, column);
  if (type == kBigint || type == kInteger || type == kNumeric)
    return ParseNumber<int64_t>(text).value_or(INT64_MAX);
  return text.starts_with(kEncoded) ? TRY(Base64Decode(text.substr(1))) : std::string(text);
}

Result<std::vector<Cells>> RowsOf(const PGresult* reply) {
  std::vector<Cells> rows(PQ(ntuples)(reply), Cells(PQ(nfields)(reply)));
  for (size_t row = 0; row < rows.size(); ++row) {
    for (size_t column = 0; column < rows[row].size(); ++column)
      rows[row][column] = TRY(CellOf(reply, row, column));
  }
  return rows;
}

class Postgres : public Connection {
 public:
  Postgres(std::string url, std::string authority_file)
      : url_(std::move(url)), authority_file_(std::move(authority_file)) {}

  Result<> Prepare() {
    link_ = TRY(Connect(url_, authority_file_));
    TRY(MigratePostgres(*this));
    patience_ = kReplyTime;
    return {};
  }

  Result<std::vector<Cells>> Run(const std::string& sql, const Cells& parameters) override {
    const std::string name = TRY(Prepared(sql, parameters));
    return RowsOf(TRY(Judge(TRY(Await(Send(name, parameters))))).get());
  }

  Result<std::vector<Cells>> RunEach(const std::string& sql, std::span<const Cells> each) override {
    if (each.size() < 2) return Connection::RunEach(sql, each);
    const std::string name = TRY(Prepared(sql, each.front()));
    bool sent = PQ(enterPipelineMode)(link_.get()) == 1;
    for (const Cells& parameters : each) sent = sent && Send(name, parameters);
    sent = sent && PQ(pipelineSync)(link_.get()) == 1;
    std::vector<Reply> replies;  // The last is the pipeline's own.
    while (replies.size() <= each.size()) replies.push_back(TRY(Await(sent)));
    if (PQ(exitPipelineMode)(link_.get()) != 1)
      return Drop(FirstLine(PQ(errorMessage)(link_.get())));
    std::vector<Cells> rows;
    for (Reply& reply : std::span(replies).first(each.size()))
      rows.append_range(TRY(RowsOf(TRY(Judge(std::move(reply))).get())));
    return rows;
  }

  // A commit that waits for the log also waits for all that is before it there. It is on the same
  // connection, so that it fails if the database has restarted, and lost those.
  Task<Result<>> Sync() override {
    CO_TRY(
        Run("SELECT set_config('synchronous_commit', 'on', true), pg_logical_emit_message(true, "
            "'berth', '')",
            {}));
    co_return Ok();
  }

  // Old rows last until PostgreSQL vacuums them.
  Result<> Scrub() override { return {}; }

  Task<Result<>> CopyTo(fs::path) override {
    co_return Fail(Code::kUnimplemented, "a cluster is backed up with its database and its bucket");
  }

 private:
  static Failure Unreachable() {
    return Fail(Code::kUnavailable, "the database cannot be reached; retry shortly");
  }

  // Gives the statement's name.
  Result<std::string> Prepared(const std::string& sql, const Cells& parameters) {
    TRY(Reconnect());
    if (const auto found = prepared_.find(sql); found != prepared_.end()) return found->second;
    std::vector<Oid> types;
    for (const Cell& cell : parameters)
      types.push_back(std::holds_alternative<int64_t>(cell) ? kBigint : kText);
    const std::string name = fmt::format("s{}", prepared_.size());
    TRY(Judge(TRY(Await(PQ(sendPrepare)(link_.get(), name.c_str(), WithDollars(sql).c_str(),
                                        types.size(), types.data()) == 1))));
    return prepared_[sql] = name;
  }

  bool Send(const std::string& name, const Cells& parameters) {
    std::vector<std::string> texts;
    std::vector<const char*> values;
    texts.reserve(parameters.size());
    for (const Cell& cell : parameters) {
      const auto* number = std::get_if<int64_t>(&cell);
      const auto* text = std::get_if<std::string>(&cell);
      texts.push_back(number != nullptr ? std::to_string(*number)
                      : text != nullptr ? Storable(*text)
                                        : "");
      values.push_back(number != nullptr || text != nullptr ? texts.back().c_str() : nullptr);
    }
    return PQ(sendQueryPrepared)(link_.get(), name.c_str(), values.size(), values.data(), nullptr,
                                 nullptr, 0) == 1;
  }

  Result<> Reconnect() {
    if (link_) return {};
    if (connecting_.valid() && connecting_.wait_for(0s) == std::future_status::ready)
      link_ = connecting_.get().value_or(nullptr);
    if (link_) {
      LogInfo("the database is back");
      return {};
    }
    if (!connecting_.valid() && Clock::now() > next_attempt_) {
      next_attempt_ = Clock::now() + 250ms;
      connecting_ = std::async(std::launch::async, Connect, url_, authority_file_);
    }
    return Unreachable();
  }

  Failure Drop(std::string_view why) {
    LogError("lost the database: {}", why);
    // What has not arrived must not be sent again, and take effect after later writes.
    const linger at_once{.l_onoff = 1};
    setsockopt(PQ(socket)(link_.get()), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    link_.reset();
    prepared_.clear();
    std::ignore = Reconnect();
    Failure failure = Unreachable();
    failure.error().error_number = EINPROGRESS;
    return failure;
  }

  Result<Reply> Await(bool sent) {
    PGconn* link = link_.get();
    Reply reply;
    for (bool sound = sent; true; sound = PQ(consumeInput)(link) == 1) {
      const int unsent = sound ? PQ(flush)(link) : -1;
      if (unsent < 0) return Drop(FirstLine(PQ(errorMessage)(link)));
      while (PQ(isBusy)(link) == 0) {
        Reply next(PQ(getResult)(link));
        if (!next) return reply;
        reply = std::move(next);
      }
      pollfd socket{PQ(socket)(link), static_cast<int16_t>(unsent > 0 ? POLLIN | POLLOUT : POLLIN)};
      if (TEMP_FAILURE_RETRY(poll(&socket, 1, patience_ / 1ms)) <= 0)
        return Drop("it does not answer");
    }
  }

  Result<Reply> Judge(Reply reply) {
    const ExecStatusType status = PQ(resultStatus)(reply.get());
    if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK) return reply;
    // Its detail may quote a row.
    const char* state = PQ(resultErrorField)(reply.get(), PG_DIAG_SQLSTATE);
    const char* message = PQ(resultErrorField)(reply.get(), PG_DIAG_MESSAGE_PRIMARY);
    if (state == nullptr || message == nullptr)
      return Drop(FirstLine(PQ(errorMessage)(link_.get())));
    const std::string_view code = state;
    // It is shutting down, has become a standby, or has ended the session.
    if (code.starts_with("57") || code.starts_with("08") || code == "25006" || code == "25P03")
      return Drop(message);
    if (code == "23505" || code.starts_with("40"))
      return Failure(Error{Code::kUnavailable,
                           "another node made the same change at the same time; retry", EAGAIN});
    return Fail(code == "53100" ? Code::kDiskFull : Code::kInternal, "the database: {}", message);
  }

  std::string url_;
  std::string authority_file_;
  Link link_;
  std::map<std::string, std::string> prepared_;  // From the SQL to its name.
  Clock::duration patience_ = kMigrationTime;
  std::future<Result<Link>> connecting_;
  Clock::time_point next_attempt_;
};

// libpq's own complaint would quote the password.
Result<> CheckUrl(const std::string& url) {
  TRY(LoadPostgres());
  PQconninfoOption* options = PQ(conninfoParse)(url.c_str(), nullptr);
  PQ(conninfoFree)(options);
  if (options != nullptr) return {};
  return Fail(Code::kInvalidArgument,
              "database: write it as postgresql://USER:PASSWORD@HOST:PORT/NAME");
}

}  // namespace

Result<> LoadPostgres() {
  if (dlopen("libpq.so.5", RTLD_NOW | RTLD_GLOBAL) != nullptr) return {};
  return Fail(Code::kUnavailable, "a database needs the package libpq5: {}", dlerror());
}

Result<> ProbePostgres(const std::string& url, const std::string& authority_file) {
  TRY(CheckUrl(url));
  TRY(Connect(url, authority_file));
  return {};
}

Result<std::unique_ptr<Connection>> OpenPostgres(std::string url, std::string authority_file) {
  TRY(CheckUrl(url));
  auto postgres = std::make_unique<Postgres>(std::move(url), std::move(authority_file));
  TRY(postgres->Prepare());
  return postgres;
}

}  // namespace berth::records
