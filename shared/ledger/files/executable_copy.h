// FILE.exe, the copy of the recorded program that v3 keeps beside the ledger FILE.
#pragma once

#include <filesystem>

namespace tinyprof::ledger {

std::filesystem::path executable_copy_of(const std::filesystem::path& ledger);

// Whether FILE is a ledger, and FILE.exe has the digest that it gives. Any other FILE.exe is not ours to replace.
bool owns_executable_copy(const std::filesystem::path& ledger);

}  // namespace tinyprof::ledger
