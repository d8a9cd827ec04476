// Moved instructions are run, and must give what the function gives.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <vector>

#include "agent/arch/arch.h"

namespace tinyprof::test {
namespace {

class Prologue : public testing::Test {
 protected:
  using Function = long(long);
  static constexpr size_t page_size = 4096;

  ~Prologue() override { munmap(page_, page_size); }

  // Null if it is refused. The function's own first five bytes become traps.
  Function* moved(const std::vector<uint8_t>& code, agent::Calls calls = agent::Calls::refused) {
    std::ranges::copy(code, page_);
    uint8_t* destination = page_ + page_size / 2;
    const std::span<uint8_t, agent::max_trampoline_size> room(destination, agent::max_trampoline_size);
    if (!agent::build_trampoline({page_, code.size()}, reinterpret_cast<uint64_t>(destination), room, calls))
      return nullptr;
    std::fill_n(page_, agent::near_jump_size, 0xcc);
    return reinterpret_cast<Function*>(destination);
  }

  uint8_t* page_ = static_cast<uint8_t*>(
      mmap(nullptr, page_size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
};

TEST_F(Prologue, PushesAndArithmeticMove) {
  // push %rbx; push %r12; lea 0x100(%rdi,%rdi,2), %rax; pop %r12; pop %rbx; ret
  Function* function = moved({0x53, 0x41, 0x54, 0x48, 0x8d, 0x84, 0x7f, 0, 1, 0, 0, 0x41, 0x5c, 0x5b, 0xc3});
  ASSERT_NE(function, nullptr);
  EXPECT_EQ(function(5), 256 + 15);
}

TEST_F(Prologue, AShortBranchKeepsBothWays) {
  // test %rdi, %rdi; je 1f; lea 1(%rdi), %rax; ret; 1: mov $42, %eax; ret
  Function* function = moved({0x48, 0x85, 0xff, 0x74, 5, 0x48, 0x8d, 0x47, 1, 0xc3, 0xb8, 42, 0, 0, 0, 0xc3});
  ASSERT_NE(function, nullptr);
  EXPECT_EQ(function(0), 42);
  EXPECT_EQ(function(8), 9);
}

TEST_F(Prologue, DataIsStillFoundPastAnImmediate) {
  // cmpb $9, 1f(%rip); sete %al; movzbl %al, %eax; ret; 1: .byte 9
  Function* function = moved({0x80, 0x3d, 7, 0, 0, 0, 9, 0x0f, 0x94, 0xc0, 0x0f, 0xb6, 0xc0, 0xc3, 9});
  ASSERT_NE(function, nullptr);
  EXPECT_EQ(function(0), 1);
}

TEST_F(Prologue, AnOperandThatLooksLikeAJumpToTheStartIsNone) {
  // lea 1(%rdi), %rax; nop; add $0xf775, %rax; ret
  Function* function = moved({0x48, 0x8d, 0x47, 1, 0x90, 0x48, 0x05, 0x75, 0xf7, 0, 0, 0xc3});
  ASSERT_NE(function, nullptr);
  EXPECT_EQ(function(2), 3 + 0xf775);
}

// A linker makes this of a load of a thread-local variable's offset.
TEST_F(Prologue, AMoveOfASignExtendedConstantMoves) {
  // mov $-2632, %rax; add %rdi, %rax; ret
  Function* function = moved({0x48, 0xc7, 0xc0, 0xb8, 0xf5, 0xff, 0xff, 0x48, 0x01, 0xf8, 0xc3});
  ASSERT_NE(function, nullptr);
  EXPECT_EQ(function(32), -2600);
}

TEST_F(Prologue, ACallReturnsIntoTheFunction) {
  // push %rbx; call 1f; pop %rbx; ret; 1: mov (%rsp), %rax; ret
  Function* function =
      moved({0x53, 0xe8, 2, 0, 0, 0, 0x5b, 0xc3, 0x48, 0x8b, 0x04, 0x24, 0xc3}, agent::Calls::relocated);
  ASSERT_NE(function, nullptr);
  EXPECT_EQ(function(0), reinterpret_cast<long>(page_ + 6));
}

TEST_F(Prologue, AJumpThroughAGotEntryMoves) {
  // jmp *1f(%rip); 1: .quad target
  std::vector<uint8_t> code{0xff, 0x25, 0, 0, 0, 0};
  const auto target = reinterpret_cast<uint64_t>(static_cast<Function*>([](long value) { return -value; }));
  for (unsigned shift = 0; shift < 64; shift += 8) code.push_back(target >> shift);
  Function* function = moved(code);
  ASSERT_NE(function, nullptr);
  EXPECT_EQ(function(7), -7);
}

TEST_F(Prologue, WhatIsNotCertainIsRefused) {
  EXPECT_EQ(moved({0x31, 0xc0, 0xc3}), nullptr) << "too short";
  EXPECT_EQ(moved({0x53, 0xe8, 0, 0, 0, 0, 0x5b, 0xc3}), nullptr) << "a call";
  EXPECT_EQ(moved({0xc5, 0xf8, 0x77, 0x31, 0xc0, 0xc3}), nullptr) << "an unknown instruction";
  EXPECT_EQ(moved({0x31, 0xc0, 0x48, 0x83, 0xef, 1, 0x75, 0xfa, 0xc3}), nullptr)
      << "a loop back to the second instruction";
  EXPECT_EQ(moved({0x31, 0xc0, 0x48, 0x83, 0xef, 1, 0xc5, 0xf8, 0x77, 0x0f, 0x85, 0xf3, 0xff, 0xff, 0xff, 0xc3}),
            nullptr)
      << "the same by a long branch, after an unknown instruction";
}

}  // namespace
}  // namespace tinyprof::test
