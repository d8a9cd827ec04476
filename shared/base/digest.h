// SHA-256 digests of files.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct SHA256state_st;

namespace tinyprof {

using Digest = std::array<uint8_t, 32>;

// For content that comes in pieces.
class Sha256 {
 public:
  Sha256();
  ~Sha256();
  void add(std::string_view bytes);
  Digest finish();

 private:
  std::unique_ptr<SHA256state_st> state_;
};

Digest digest_of(std::string_view bytes);
// Throws Error if the file cannot be read.
Digest digest_of_file(const std::filesystem::path& path);

std::string to_hex(const Digest& digest);
// Empty if it is not pairs of hexadecimal digits.
std::string from_hex(std::string_view hex);
std::optional<Digest> parse_digest(std::string_view hex);

}  // namespace tinyprof
