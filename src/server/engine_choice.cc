#include "server/engine_choice.h"

#include <fcntl.h>

namespace berth::server {

Result<> CheckKvm(std::string_view cpuinfo, const fs::path& device) {
  const auto has = [&](std::string_view flag) { return cpuinfo.contains(flag); };
  if (!has(" vmx ") && !has(" svm ")) {
    return Fail(Code::kUnavailable,
                "the processor has neither the vmx nor the svm flag, so KVM cannot boot a guest");
  }
  TRY(Open(device, O_RDWR));
  return {};
}

Task<Result<EngineChoice>> ChooseEngine(std::string wanted, std::string kept, Result<> kvm,
                                        TryEngine try_engine) {
  constexpr std::string_view kHowToChange = "`berth prune --all` lets it choose again";
  if (!kept.empty() && wanted != kAuto && wanted != kept) {
    co_return Fail(Code::kConflict, "this data folder keeps its engine, {}; {}", kept,
                   kHowToChange);
  }
  EngineChoice choice{wanted, "--engine asks for it"};
  if (wanted == kAuto) {
    choice = kept.empty()
                 ? EngineChoice{std::string(kFirecracker), "KVM booted a guest"}
                 : EngineChoice{kept, fmt::format("the records keep it; {}", kHowToChange)};
  }
  if (choice.engine == kFirecracker) {
    if (kvm) kvm = co_await try_engine(kFirecracker);
    if (kvm) co_return choice;
    choice = {std::string(kGvisor), "Firecracker cannot run: " + kvm.error().message};
    if (wanted != kAuto || !kept.empty()) co_return Fail(Code::kUnavailable, "{}", choice.reason);
  }
  CO_TRY(co_await try_engine(kGvisor));
  co_return choice;
}

}  // namespace berth::server
