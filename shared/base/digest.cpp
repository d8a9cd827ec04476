#include "shared/base/digest.h"

// The EVP interface would spend milliseconds of every run on loading its configuration and providers.
#define OPENSSL_API_COMPAT 10101

#include <fmt/ranges.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>

#include "shared/base/file.h"

namespace tinyprof {

Sha256::Sha256() : state_(std::make_unique<SHA256_CTX>()) { SHA256_Init(state_.get()); }

Sha256::~Sha256() = default;

void Sha256::add(std::string_view bytes) { SHA256_Update(state_.get(), bytes.data(), bytes.size()); }

Digest Sha256::finish() {
  Digest digest{};
  SHA256_Final(digest.data(), state_.get());
  return digest;
}

Digest digest_of(std::string_view bytes) {
  Sha256 hash;
  hash.add(bytes);
  return hash.finish();
}

Digest digest_of_file(const std::filesystem::path& path) {
  Sha256 hash;
  read_pieces(path, [&](std::string_view piece) { hash.add(piece); });
  return hash.finish();
}

std::string to_hex(const Digest& digest) { return fmt::format("{:02x}", fmt::join(digest, "")); }

std::string from_hex(std::string_view hex) {
  std::string bytes(hex.size() / 2, '\0');
  size_t size = 0;
  auto* const out = reinterpret_cast<unsigned char*>(bytes.data());
  const bool valid = OPENSSL_hexstr2buf_ex(out, bytes.size(), &size, std::string(hex).c_str(), '\0') == 1;
  return valid && 2 * size == hex.size() ? bytes : "";
}

std::optional<Digest> parse_digest(std::string_view hex) {
  Digest digest{};
  const std::string bytes = from_hex(hex);
  if (bytes.size() != digest.size()) return std::nullopt;
  std::ranges::copy(bytes, digest.begin());
  return digest;
}

}  // namespace tinyprof
