// Making images, each in a new guest of `base` that has no network. templates/imager does the work.
#pragma once

#include "builder/context.h"
#include "builder/registry.h"

namespace berth::builder {

struct MadeImage {
  Snapshot snapshot;  // Of which only the image counts. It is sealed.
  int64_t bytes = 0;
  json::object settings;  // "envs", "user" and "workdir", as a hostile guest tells them.
};

// Changes whenever the same input might give another image.
std::string ImagerVersion();

Task<Result<MadeImage>> PullImage(Context& context, Registry& registry, std::string digest);
Task<Result<MadeImage>> UnpackImage(Context& context, UniqueFd archive);
// The whole root file system of `source`. Fails with kConflict if it has what only a disk can hold.
Task<Result<MadeImage>> FlattenImage(Context& context, Workshop& source);

}  // namespace berth::builder
