// A server with both kinds of leak: it loses every tenth document, and never ends a session. usage: wiki [REQUESTS]
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <memory>
#include <vector>

struct Document {
  virtual ~Document() = default;
  std::vector<std::vector<char>> pages;
};

struct Session {
  virtual ~Session() = default;
  std::vector<char> history;
};

std::map<int, std::unique_ptr<Session>> sessions;

[[gnu::noinline]] void read_pages(Document& document) {
  document.pages.resize(8);
  for (std::vector<char>& page : document.pages) page.resize(4096);
}

[[gnu::noinline]] Document* open_document() {
  auto* document = new Document;
  read_pages(*document);
  return document;
}

[[gnu::noinline]] void open_session(int id) {
  auto session = std::make_unique<Session>();
  session->history.resize(20'000);
  sessions[id] = std::move(session);
}

[[gnu::noinline]] void serve(int request) {
  open_session(request);
  const Document* document = open_document();
  if (request % 10 == 0) return;  // An error, on which it forgets the document.
  delete document;
}

int main(int argc, char** argv) {
  const int requests = argc > 1 ? std::atoi(argv[1]) : 200;
  for (int request = 0; request < requests; ++request) {
    serve(request);
    usleep(1000);
  }
}
