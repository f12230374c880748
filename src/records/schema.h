#pragma once

#include <SQLiteCpp/Database.h>

#include "base/result.h"

namespace berth::records {

// Brings a database of any earlier release, or an empty one, to the present schema. It may throw.
Result<> Migrate(SQLite::Database& database, size_t target = SIZE_MAX);

}  // namespace berth::records
