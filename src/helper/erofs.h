// The smallest EROFS image: one program in its root folder.
#pragma once

#include <string>

namespace berth::helper {

std::string ImageOfProgram(std::string_view name, std::string_view content);

}  // namespace berth::helper
