#include "shared/support/digest.h"

// The EVP interface would spend milliseconds of every run on loading its configuration and providers.
#define OPENSSL_API_COMPAT 10101

#include <fmt/ranges.h>
#include <openssl/sha.h>

#include <charconv>
#include <memory>

#include "shared/support/file.h"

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

std::optional<Digest> parse_digest(std::string_view hex) {
  Digest digest{};
  if (hex.size() != 2 * digest.size()) return std::nullopt;
  for (size_t i = 0; i < digest.size(); ++i) {
    const char* pair = &hex[2 * i];
    if (std::from_chars(pair, pair + 2, digest[i], 16).ptr != pair + 2) return std::nullopt;
  }
  return digest;
}

}  // namespace tinyprof
