// SQL on values and rows of our own types. Only this folder includes it.
//
// A row type has a function `Columns(row, visit)`, which calls `visit(name, member)` for each.
#pragma once

#include <SQLiteCpp/SQLiteCpp.h>
#include <fmt/ranges.h>

#include <map>
#include <vector>

#include "base/defer.h"
#include "base/fd.h"
#include "records/types.h"

namespace berth::records {

// A text that is stored as NULL when empty.
struct Nullable {
  std::string& text;
};

template <class Value>
void Bind(SQLite::Statement& statement, int at, const Value& value) {
  if constexpr (std::is_same_v<Value, Nullable>) {
    value.text.empty() ? statement.bind(at) : statement.bind(at, value.text);
  } else if constexpr (std::is_same_v<Value, State>) {
    Bind(statement, at, NameOf(value));
  } else if constexpr (std::is_same_v<Value, StringMap> || std::is_same_v<Value, Runtime>) {
    Bind(statement, at, ToJson(value));
  } else if constexpr (std::is_same_v<Value, json::object>) {
    statement.bind(at, Serialize(value));
  } else if constexpr (std::is_same_v<Value, Time>) {
    Bind(statement, at, value.time_since_epoch());
  } else if constexpr (std::is_integral_v<Value> || std::is_enum_v<Value>) {
    statement.bind(at, static_cast<int64_t>(value));
  } else if constexpr (requires { value.count(); }) {
    Bind(statement, at, value.count());
  } else {
    statement.bind(at, std::string(value));
  }
}

// Throws if the column holds something else.
template <class Value>
void Read(const SQLite::Column& column, Value& value) {
  if constexpr (std::is_same_v<Value, Nullable>) {
    value.text = column.getString();
  } else if constexpr (std::is_same_v<Value, std::string>) {
    value = column.getString();
  } else if constexpr (std::is_same_v<Value, State>) {
    value = StateNamed(column.getString()).value();
  } else if constexpr (std::is_same_v<Value, StringMap>) {
    for (const auto& [key, text] : json::object(ParseObject(column.getString()).value())) {
      value.emplace(key, text.as_string());
    }
  } else if constexpr (std::is_same_v<Value, json::object>) {
    value = ParseObject(column.getString()).value();
  } else if constexpr (std::is_same_v<Value, Runtime>) {
    value = ParseRuntime(column.getString()).value();
  } else if constexpr (std::is_same_v<Value, Time>) {
    value = Time(std::chrono::milliseconds(column.getInt64()));
  } else {
    value = static_cast<Value>(column.getInt64());
  }
}

template <class Row>
concept HasColumns = requires(Row row) { Columns(row, [](const char*, auto&&) {}); };

template <class Row>
const std::vector<std::string>& ColumnNames() {
  static const auto names = [] {
    std::vector<std::string> found;
    Row row;
    Columns(row, [&](const char* name, auto&&) { found.emplace_back(name); });
    return found;
  }();
  return names;
}

class Database {
 public:
  explicit Database(const fs::path& file)
      : sqlite_(file.c_str(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE,
                /*aBusyTimeoutMs=*/5000) {}

  SQLite::Database& sqlite() { return sqlite_; }

  // `Row` is a row type, or the type of the only column. A row among the values stands for all of
  // its columns.
  template <class Row, class... Values>
  Result<std::vector<Row>> Query(const std::string& sql, const Values&... values) {
    return Caught([&]() -> Result<std::vector<Row>> {
      SQLite::Statement& statement = prepared_.try_emplace(sql, sqlite_, sql).first->second;
      const Defer reset([&] { statement.tryReset(); });
      int at = 0;
      const auto bind = [&](const char*, auto&& value) { Bind(statement, ++at, value); };
      (ForEachColumn(const_cast<Values&>(values), bind), ...);
      std::ignore = bind;
      std::vector<Row> rows;
      while (statement.executeStep()) {
        at = 0;
        ForEachColumn(rows.emplace_back(),
                      [&](const char*, auto&& value) { Read(statement.getColumn(at++), value); });
      }
      return rows;
    });
  }

  template <class... Values>
  Result<> Execute(const std::string& sql, const Values&... values) {
    TRY(Query<int64_t>(sql, values...));
    return {};
  }

  // `from` is what follows FROM.
  template <class Row, class... Values>
  Result<std::vector<Row>> Select(std::string_view from, const Values&... values) {
    return Query<Row>(fmt::format("SELECT {} FROM {}", fmt::join(ColumnNames<Row>(), ", "), from),
                      values...);
  }

  template <class Row, class... Values>
  Result<std::optional<Row>> SelectOne(std::string_view from, const Values&... values) {
    std::vector<Row> rows = TRY(Select<Row>(from, values...));
    return rows.empty() ? std::nullopt : std::optional(std::move(rows.front()));
  }

  // Inserts the row, or replaces the one with the same first column.
  template <class Row>
  Result<> Put(std::string_view table, const Row& row) {
    static const std::string rest = [] {
      const auto& names = ColumnNames<Row>();
      return fmt::format(
          "({0}) VALUES ({1}) ON CONFLICT ({2}) DO UPDATE SET ({0}) = (excluded.{3})",
          fmt::join(names, ", "), fmt::join(std::vector(names.size(), '?'), ", "), names.front(),
          fmt::join(names, ", excluded."));
    }();
    return Execute(fmt::format("INSERT INTO {} {}", table, rest), row);
  }

  // Keeps all of the function's writes or, if it fails, none.
  template <class Function>
  Result<> Atomically(Function function) {
    return Caught([&]() -> Result<> {
      SQLite::Transaction transaction(sqlite_);
      TRY(function());
      transaction.commit();
      return {};
    });
  }

 private:
  template <class Value, class Visitor>
  static void ForEachColumn(Value& value, Visitor visit) {
    if constexpr (HasColumns<Value>) {
      Columns(value, visit);
    } else {
      visit("", value);
    }
  }

  SQLite::Database sqlite_;
  std::map<std::string, SQLite::Statement> prepared_;
};

}  // namespace berth::records
