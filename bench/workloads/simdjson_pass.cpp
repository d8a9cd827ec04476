// Parses every line of a JSONL file with simdjson, on one thread, and does nothing with it.
// usage: simdjson_pass FILE
#include <simdjson.h>

#include <cstdio>
#include <fstream>
#include <string>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  constexpr size_t piece_bytes = 1 << 20;
  std::ifstream file(argv[1]);
  simdjson::dom::parser parser;
  std::string piece(piece_bytes + simdjson::SIMDJSON_PADDING, '\0');
  size_t lines = 0;
  for (size_t kept = 0;
       file.read(piece.data() + kept, static_cast<std::streamsize>(piece_bytes - kept)).gcount() != 0;) {
    const size_t size = kept + file.gcount();
    const size_t whole = piece.rfind('\n', size - 1) + 1;
    for (auto document : simdjson::dom::document_stream(parser.parse_many(piece.data(), whole, piece_bytes))) {
      if (document.error() != simdjson::SUCCESS) return 1;
      ++lines;
    }
    kept = size - whole;
    std::char_traits<char>::move(piece.data(), piece.data() + whole, kept);
  }
  std::printf("%zu\n", lines);
}
