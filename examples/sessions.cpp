// A server's day: a rush of sessions, which all end, and of which only a small audit record is kept. RSS stays high.
// With the argument `apart`, the audit records come from an allocator of their own, and it falls.
#include <malloc.h>
#include <tinyprof.h>

#include <cstring>
#include <list>
#include <memory>
#include <memory_resource>
#include <string>
#include <vector>

struct Session {
  std::string user;
  std::vector<char> buffer;
};

struct AuditRecord {
  int session, status;
};

[[gnu::noinline]] std::unique_ptr<Session> open_session(int id) {
  std::vector<char> buffer(3000, ' ');
  return std::make_unique<Session>(Session{"user-" + std::to_string(id), std::move(buffer)});
}

[[gnu::noinline]] void audit(std::pmr::list<AuditRecord>& log, int id) { log.push_back({id, 200}); }

int main(int argc, char** argv) {
  std::pmr::monotonic_buffer_resource own_pages;
  const bool apart = argc > 1 && strcmp(argv[1], "apart") == 0;
  std::pmr::list<AuditRecord> log(apart ? &own_pages : std::pmr::new_delete_resource());

  std::vector<std::unique_ptr<Session>> sessions;
  for (int id = 0; id < 60'000; ++id) {
    sessions.push_back(open_session(id));
    audit(log, id);
  }
  sessions.clear();
  tinyprof_mark("quiet");
  malloc_trim(0);
  tinyprof_mark("trimmed");
  return log.empty() ? 1 : 0;
}
