// SQL on values and rows of our own types. Only this folder includes it.
//
// A row type has a function `Columns(row, visit)`, which calls `visit(name, member)` for each.
#pragma once

#include <fmt/ranges.h>

#include <vector>

#include "records/connection.h"
#include "records/types.h"

namespace berth::records {

// A text that is stored as NULL when empty.
struct Nullable {
  std::string& text;
};

template <class Value>
Cell ToCell(const Value& value) {
  if constexpr (std::is_same_v<Value, Nullable>) {
    return value.text.empty() ? Cell() : value.text;
  } else if constexpr (std::is_same_v<Value, State>) {
    return std::string(NameOf(value));
  } else if constexpr (std::is_same_v<Value, StringMap> || std::is_same_v<Value, Runtime>) {
    return ToCell(ToJson(value));
  } else if constexpr (std::is_same_v<Value, json::object>) {
    return Serialize(value);
  } else if constexpr (std::is_same_v<Value, Time>) {
    return ToCell(value.time_since_epoch());
  } else if constexpr (std::is_integral_v<Value> || std::is_enum_v<Value>) {
    return static_cast<int64_t>(value);
  } else if constexpr (requires { value.count(); }) {
    return ToCell(value.count());
  } else {
    return std::string(value);
  }
}

// NULL reads as empty, or as zero. Throws if the cell holds something else.
template <class Value>
void Read(Cell& cell, Value& value) {
  const auto text = [&] { return cell.index() == 0 ? "" : std::move(std::get<std::string>(cell)); };
  const auto number = [&] { return cell.index() == 0 ? 0 : std::get<int64_t>(cell); };
  if constexpr (std::is_same_v<Value, Nullable>) {
    value.text = text();
  } else if constexpr (std::is_same_v<Value, std::string>) {
    value = text();
  } else if constexpr (std::is_same_v<Value, State>) {
    value = StateNamed(text()).value();
  } else if constexpr (std::is_same_v<Value, StringMap>) {
    for (const auto& [key, item] : json::object(ParseObject(text()).value())) {
      value.emplace(key, item.as_string());
    }
  } else if constexpr (std::is_same_v<Value, json::object>) {
    value = ParseObject(text()).value();
  } else if constexpr (std::is_same_v<Value, Runtime>) {
    value = ParseRuntime(text()).value();
  } else if constexpr (std::is_same_v<Value, Time>) {
    value = Time(std::chrono::milliseconds(number()));
  } else {
    value = static_cast<Value>(number());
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
  explicit Database(Connection& connection) : connection_(connection) {}

  // `Row` is a row type, or the type of the only column. A row among the values stands for all of
  // its columns.
  template <class Row, class... Values>
  Result<std::vector<Row>> Query(const std::string& sql, const Values&... values) {
    return RowsOf<Row>(TRY(connection_.Run(sql, CellsOf(values...))));
  }

  // The same for each set of values, from CellsOf, without waiting in between.
  template <class Row>
  Result<std::vector<Row>> QueryEach(const std::string& sql, std::span<const Cells> each) {
    return RowsOf<Row>(TRY(connection_.RunEach(sql, each)));
  }

  template <class... Values>
  Result<> Execute(const std::string& sql, const Values&... values) {
    TRY(connection_.Run(sql, CellsOf(values...)));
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
    return Execute(Upsert<Row>(table), row);
  }

  // The SQL of that, which more may be added to.
  template <class Row>
  static std::string Upsert(std::string_view table) {
    static const std::string rest = [] {
      const auto& names = ColumnNames<Row>();
      return fmt::format(
          "({0}) VALUES ({1}) ON CONFLICT ({2}) DO UPDATE SET ({0}) = (excluded.{3})",
          fmt::join(names, ", "), fmt::join(std::vector(names.size(), '?'), ", "), names.front(),
          fmt::join(names, ", excluded."));
    }();
    return fmt::format("INSERT INTO {} {}", table, rest);
  }

  // Keeps all of the function's writes or, if it fails, none. It is run again if it collides with
  // another node's.
  template <class Function>
  Result<> Atomically(Function function) {
    for (int attempt = 1;; ++attempt) {
      TRY(Execute("BEGIN"));
      Result<> done = Caught(function);
      if (done) done = Execute("COMMIT");
      if (!done) std::ignore = Execute("ROLLBACK");
      if (done || done.error().error_number != EAGAIN || attempt == 3) return done;
    }
  }

  template <class... Values>
  static Cells CellsOf(const Values&... values) {
    Cells cells;
    [[maybe_unused]] const auto add = [&](const char*, auto&& value) {
      cells.push_back(ToCell(value));
    };
    (ForEachColumn(const_cast<Values&>(values), add), ...);
    return cells;
  }

 private:
  template <class Row>
  static Result<std::vector<Row>> RowsOf(std::vector<Cells> found) {
    return Caught([&]() -> Result<std::vector<Row>> {
      std::vector<Row> rows;
      for (Cells& cells : found) {
        size_t at = 0;
        ForEachColumn(rows.emplace_back(),
                      [&](const char*, auto&& value) { Read(cells.at(at++), value); });
      }
      return rows;
    });
  }

  template <class Value, class Visitor>
  static void ForEachColumn(Value& value, Visitor visit) {
    if constexpr (HasColumns<Value>) {
      Columns(value, visit);
    } else {
      visit("", value);
    }
  }

  Connection& connection_;
};

}  // namespace berth::records
