#include "analyzer/watch/terminal.h"

#include <fmt/core.h>
#include <langinfo.h>
#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <csignal>
#include <cstdlib>
#include <cwchar>

#include "shared/base/bundle.h"
#include "shared/base/error.h"

// Its macros, such as `move` and `erase`, would break the other files of a unity build.
#define NCURSES_NOMACROS
#include <curses.h>

namespace tinyprof::analyzer {
namespace {

volatile std::sig_atomic_t was_interrupted = 0;
struct sigaction ncurses_action;

// If the watcher is too busy to notice, a second signal goes to ncurses, which restores the terminal and exits.
void on_interrupt(int signal) {
  was_interrupted = 1;
  sigaction(signal, &ncurses_action, nullptr);
}

// Exactly `columns` wide. What the locale cannot show becomes a question mark.
std::wstring fitted(std::string_view text, size_t columns) {
  std::wstring wide;
  for (std::mbstate_t state{}; !text.empty();) {
    wchar_t character = 0;
    const size_t bytes = std::mbrtowc(&character, text.data(), text.size(), &state);
    const bool is_valid = bytes != 0 && bytes <= text.size();
    if (!is_valid) state = {};
    if (!is_valid || wcwidth(character) < 0) character = L'?';
    const auto width = static_cast<size_t>(wcwidth(character));
    if (width > columns) break;
    wide += character;
    columns -= width;
    text.remove_prefix(is_valid ? bytes : 1);
  }
  return wide.append(columns, L' ');
}

// NOLINTBEGIN(concurrency-mt-unsafe): there is one thread.

// The text is UTF-8, which another character set would garble. For that, libc would also load one of the machine's
// gconv modules, and the tarball's libc must not.
void choose_locale() {
  std::setlocale(LC_CTYPE, "");
  if (std::string_view(nl_langinfo(CODESET)) != "UTF-8") std::setlocale(LC_CTYPE, "C");
}

// The tarball has descriptions of the common terminals, for a machine that has none.
bool start_curses() {
  if (newterm(nullptr, stdout, stdin) != nullptr) return true;
  const auto folder = bundled_folder();
  return folder && setenv("TERMINFO", (*folder / "terminfo").c_str(), 1) == 0 &&
         newterm(nullptr, stdout, stdin) != nullptr;
}

// NOLINTEND(concurrency-mt-unsafe)

attr_t attribute_of(ScreenLine::Look look) {
  using enum ScreenLine::Look;
  return look == bold ? A_BOLD : look == faint ? A_DIM : look == reverse ? A_REVERSE : A_NORMAL;
}

Key key_of(int code) {
  constexpr int escape = 27;
  constexpr int del = 127;
  switch (code) {
    case 'q': return Key::quit;
    case KEY_UP:
    case 'k': return Key::up;
    case KEY_DOWN:
    case 'j': return Key::down;
    case KEY_PPAGE: return Key::page_up;
    case KEY_NPAGE: return Key::page_down;
    case KEY_ENTER:
    case KEY_RIGHT:
    case '\n': return Key::enter;
    case KEY_BACKSPACE:
    case KEY_LEFT:
    case escape:
    case del: return Key::back;
    case 'l': return Key::by_live;
    case 'g': return Key::by_growth;
    case 'c': return Key::by_calls;
    case 'z': return Key::restart_growth;
    case 'p': return Key::processes;
    default: return Key::other;
  }
}

}  // namespace

void Terminal::require() {
  if (isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0) return;
  throw Error("NoTerminal",
              "watch needs a terminal; `timeline` and `top` also read a recording that is being written, and print");
}

Terminal::Terminal() {
  constexpr int escape_delay_ms = 50;
  choose_locale();
  const bool is_known = start_curses();
  if (!is_known || tigetstr("cup") == nullptr) {
    if (is_known) endwin();
    const char* name = std::getenv("TERM");
    throw Error("NoTerminal", fmt::format("watch cannot draw on a terminal with TERM={}; try TERM=xterm",
                                          name != nullptr ? name : ""));
  }
  cbreak();
  noecho();
  keypad(stdscr, true);
  set_escdelay(escape_delay_ms);
  curs_set(0);
  struct sigaction action{};
  action.sa_handler = on_interrupt;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, &ncurses_action);
}

Terminal::~Terminal() { endwin(); }

ScreenSize Terminal::size() const { return {static_cast<size_t>(COLS), static_cast<size_t>(LINES)}; }

void Terminal::show(std::span<const ScreenLine> lines) {
  werase(stdscr);
  for (int row = 0; const ScreenLine& line : lines) {
    wattr_set(stdscr, attribute_of(line.look), 0, nullptr);
    mvwaddwstr(stdscr, row++, 0, fitted(line.text, size().columns).c_str());
  }
  wrefresh(stdscr);
}

std::optional<Key> Terminal::read_key(Duration longest) {
  const int64_t milliseconds = std::chrono::ceil<std::chrono::milliseconds>(longest).count();
  wtimeout(stdscr, static_cast<int>(std::clamp<int64_t>(milliseconds, 0, INT32_MAX)));
  const int code = was_interrupted != 0 ? ERR : wgetch(stdscr);
  // A terminal that has hung up gives an error at once, for ever.
  if (was_interrupted != 0 || isatty(STDIN_FILENO) == 0) return Key::quit;
  return code == ERR ? std::nullopt : std::optional(key_of(code));
}

}  // namespace tinyprof::analyzer
