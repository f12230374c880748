// What SQLite and PostgreSQL have in common. Only this folder includes it.
#pragma once

#include <memory>
#include <span>
#include <variant>

#include "base/async.h"
#include "base/fd.h"

namespace berth::records {

using Cell = std::variant<std::monostate, int64_t, std::string>;
using Cells = std::vector<Cell>;

class Connection {
 public:
  virtual ~Connection() = default;

  // One statement, with SQLite's parameters: ? or ?N. Its hint `+column` is allowed too.
  virtual Result<std::vector<Cells>> Run(const std::string& sql, const Cells& parameters = {}) = 0;

  // The same for each of several, within a transaction. Gives all of their rows.
  virtual Result<std::vector<Cells>> RunEach(const std::string& sql, std::span<const Cells> each) {
    std::vector<Cells> rows;
    for (const Cells& parameters : each) rows.append_range(TRY(Run(sql, parameters)));
    return rows;
  }

  // As Records has them.
  virtual Task<Result<>> Sync() = 0;
  virtual Result<> Scrub() = 0;
  virtual Task<Result<>> CopyTo(fs::path file) = 0;
};

Result<> LoadPostgres();
Result<> ProbePostgres(const std::string& url, const std::string& authority_file);

// Each creates the schema, or migrates it.
Result<std::unique_ptr<Connection>> OpenSqlite(const fs::path& file, size_t version = SIZE_MAX);
Result<std::unique_ptr<Connection>> OpenPostgres(std::string url, std::string authority_file);

}  // namespace berth::records
