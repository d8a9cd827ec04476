#include "runner/ptrace/stack_walker.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <sys/mman.h>

#include <array>
#include <cstring>
#include <map>
#include <span>

#include "shared/arch/arch.h"

namespace tinyprof::runner::attach {
namespace {

constexpr size_t max_frames = 256;

// The module's file with only its headers and unwind tables, which is all that libdw needs. The rest takes no memory.
class UnwindImage {
 public:
  UnwindImage(const RemoteMemory& memory, const RemoteModule& module) {
    Elf64_Ehdr header = module.header();
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    header.e_phoff = sizeof header;
    const std::span segments(module.segments());
    const Elf64_Phdr tables = tables_of(memory, module);
    size_ = std::max(sizeof header + segments.size_bytes(), tables.p_offset + tables.p_filesz);
    void* bytes = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED) return;
    bytes_ = static_cast<char*>(bytes);
    whole_ = memory.read(module.bias() + tables.p_vaddr, bytes_ + tables.p_offset, tables.p_filesz);
    memcpy(bytes_, &header, sizeof header);
    memcpy(bytes_ + sizeof header, segments.data(), segments.size_bytes());
  }
  UnwindImage(const UnwindImage&) = delete;
  ~UnwindImage() {
    if (bytes_ != nullptr) munmap(bytes_, size_);
  }

  [[nodiscard]] Elf* open() const { return whole_ ? elf_memory(bytes_, size_) : nullptr; }

 private:
  // From the earlier of .eh_frame_hdr and .eh_frame to the end of their segment.
  static Elf64_Phdr tables_of(const RemoteMemory& memory, const RemoteModule& module) {
    struct IndexHead {
      uint8_t version, encoding, count_encoding, table_encoding;
      int32_t frames;
    };
    const Elf64_Phdr* index = module.segment(PT_GNU_EH_FRAME);
    const auto head = index == nullptr ? std::nullopt : memory.get<IndexHead>(module.bias() + index->p_vaddr);
    if (!head || head->encoding != (DW_EH_PE_pcrel | DW_EH_PE_sdata4)) return {};
    const uint64_t start = std::min(index->p_vaddr, index->p_vaddr + offsetof(IndexHead, frames) + head->frames);
    for (Elf64_Phdr segment : module.segments()) {
      const uint64_t skipped = start - segment.p_vaddr;
      if (segment.p_type != PT_LOAD || skipped >= segment.p_filesz) continue;
      segment.p_vaddr += skipped;
      segment.p_offset += skipped;
      segment.p_filesz -= skipped;
      return segment;
    }
    return {};
  }

  char* bytes_ = nullptr;
  size_t size_ = 0;
  bool whole_ = false;
};

}  // namespace

class StackWalker::Session {
 public:
  Session(const Target& target, const LoadedModules& loaded) : target_(target), loaded_(loaded) {
    refresh();
    if (!dwfl_attach_state(dwfl_.get(), nullptr, target.pid(), &thread_callbacks, this)) {
      if (target.image_is_gone()) target.refuse_as_gone();
      target.refuse("AttachFailed", std::string("cannot read its stacks: ") + dwfl_errmsg(-1));
    }
    // Tables are copied when first needed, which is during a pause. Large ones would make that long.
    constexpr uint64_t large_module_bytes = 16 << 20;
    for (const RemoteModule* module : reported_) {
      if (module->extent().size() > large_module_bytes) images_.try_emplace(module, target.memory(), *module);
    }
  }

  void refresh() {
    page_address_ = 0;
    if (reported_ == loaded_.modules()) return;
    reported_ = loaded_.modules();
    dwfl_report_begin(dwfl_.get());
    for (const RemoteModule* module : reported_) {
      const Span extent = module->bias() == loaded_.loader().bias() ? loaded_.loader_code() : module->extent();
      void** owner = nullptr;
      Dwfl_Module* reported = dwfl_report_module(dwfl_.get(), "", extent.start, extent.end);
      dwfl_module_info(reported, &owner, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
      if (owner != nullptr) *owner = this;
    }
    dwfl_report_end(dwfl_.get(), nullptr, nullptr);
  }

  std::vector<StackFrame> walk(const Registers& registers) {
    registers_ = registers.by_dwarf_number();
    std::vector<StackFrame> frames;
    dwfl_getthread_frames(dwfl_.get(), target_.pid(), add_frame, &frames);
    if (frames.empty()) frames.push_back({registers.pc(), true});
    return frames;
  }

 private:
  static int add_frame(Dwfl_Frame* state, void* into) {
    auto& frames = *static_cast<std::vector<StackFrame>*>(into);
    StackFrame frame;
    if (!dwfl_frame_pc(state, &frame.pc, &frame.interrupted)) return DWARF_CB_ABORT;
    frames.push_back(frame);
    return frames.size() < max_frames ? DWARF_CB_OK : DWARF_CB_ABORT;
  }

  static int find_elf(Dwfl_Module* /*module*/, void** owner, const char* /*name*/, Dwarf_Addr start, char** /*path*/,
                      Elf** elf) {
    auto& session = *static_cast<Session*>(*owner);
    for (const RemoteModule* module : session.reported_) {
      if (module->extent().start != start) continue;
      *elf = session.images_.try_emplace(module, session.target_.memory(), *module).first->second.open();
    }
    return -1;
  }

  static bool read_word(Dwfl* /*dwfl*/, Dwarf_Addr address, Dwarf_Word* word, void* owner) {
    auto& session = *static_cast<Session*>(owner);
    const uint64_t page = arch::page_floor(address);
    const RemoteMemory& memory = session.target_.memory();
    if (page == 0 || address % sizeof *word != 0) return memory.read(address, word, sizeof *word);
    if (page != session.page_address_) {
      session.page_address_ = memory.read(page, session.page_.data(), sizeof session.page_) ? page : 0;
    }
    *word = session.page_[(address - page) / sizeof *word];
    return session.page_address_ != 0;
  }

  static int find_no_debug_file(Dwfl_Module*, void**, const char*, Dwarf_Addr, const char*, const char*, GElf_Word,
                                char**) {
    return -1;
  }

  // libdw sees one thread, whose registers are those of the walk at hand.
  static pid_t next_thread(Dwfl*, void*, void**) { return 0; }
  static bool get_thread(Dwfl*, pid_t, void* owner, void** thread_owner) {
    *thread_owner = owner;
    return true;
  }
  static bool set_registers(Dwfl_Thread* thread, void* owner) {
    const auto& registers = static_cast<Session*>(owner)->registers_;
    return static_cast<uint32_t>(
        dwfl_thread_state_registers(thread, 0, static_cast<unsigned>(registers.size()), registers.data()));
  }

  static constexpr Dwfl_Callbacks module_callbacks{find_elf, find_no_debug_file, nullptr, nullptr};
  static constexpr Dwfl_Thread_Callbacks thread_callbacks{next_thread,   get_thread, read_word,
                                                          set_registers, nullptr,    nullptr};

  const Target& target_;
  const LoadedModules& loaded_;
  std::vector<const RemoteModule*> reported_;
  std::map<const RemoteModule*, UnwindImage> images_;
  std::unique_ptr<Dwfl, decltype(&dwfl_end)> dwfl_{dwfl_begin(&module_callbacks), dwfl_end};
  decltype(Registers().by_dwarf_number()) registers_{};
  std::array<uint64_t, arch::page_size / sizeof(uint64_t)> page_{};
  uint64_t page_address_ = 0;
};

StackWalker::StackWalker(const Target& target, const LoadedModules& loaded)
    : session_(std::make_unique<Session>(target, loaded)) {}
StackWalker::~StackWalker() = default;
void StackWalker::refresh() { session_->refresh(); }
std::vector<StackFrame> StackWalker::walk(const Registers& registers) { return session_->walk(registers); }

}  // namespace tinyprof::runner::attach
