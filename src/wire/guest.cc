#include "wire/guest.h"

namespace berth::wire {

Result<Init> Init::Parse(std::string_view text) {
  const json::object object = TRY(ParseObject(text));
  Init init;
  init.envs = TRY(OptionalOr<StringMap>(object, "envs"));
  init.user = TRY(Required<std::string>(object, "user"));
  init.workdir = TRY(OptionalOr<std::string>(object, "workdir"));
  init.unix_time_ns = TRY(OptionalOr<int64_t>(object, "unixTimeNs"));
  init.entropy = TRY(OptionalOr<std::string>(object, "entropy"));
  return init;
}

std::string Init::Serialize() const {
  return berth::Serialize(json::object{{"envs", ToJson(envs)},
                                       {"user", user},
                                       {"workdir", workdir},
                                       {"unixTimeNs", unix_time_ns},
                                       {"entropy", entropy}});
}

}  // namespace berth::wire
