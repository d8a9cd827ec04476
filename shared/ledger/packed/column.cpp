#include "shared/ledger/packed/column.h"

#include <algorithm>
#include <string>

#include "shared/base/error.h"

namespace tinyprof::ledger::packed {

void throw_damaged(std::string_view cause) { throw Error("DamagedLedger", std::string(cause)); }

void ColumnWriter::put_large(uint64_t number) {
  const unsigned extra_bytes = (63 - std::countl_zero(number | 1)) / 7;
  if (extra_bytes >= sizeof number) {
    *next_++ = 0;
  } else {
    number = (2 * number + 1) << extra_bytes;
  }
  std::memcpy(next_, &number, sizeof number);
  next_ += std::min<size_t>(extra_bytes + 1, sizeof number);
}

void ColumnWriter::put_text(std::string_view text) {
  put(text.size());
  put_bytes(text);
}

void ColumnWriter::put_bytes(std::string_view bytes) {
  reserve(bytes.size());
  next_ += bytes.copy(next_, bytes.size());
}

void ColumnWriter::grow(size_t bytes) {
  const std::string_view old = this->bytes();
  const size_t capacity = std::max<size_t>(2 * old.size() + bytes, 256);
  auto data = std::make_unique_for_overwrite<char[]>(capacity);
  next_ = data.get() + old.copy(data.get(), old.size());
  end_ = data.get() + capacity;
  data_ = std::move(data);
}

std::string_view ColumnReader::take_bytes(uint64_t size) {
  if (size > left()) throw_damaged("a text is longer than its column");
  next_ += size;
  return {next_ - size, size};
}

}  // namespace tinyprof::ledger::packed
