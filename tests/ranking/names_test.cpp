// Short names, patterns, and which functions are wrappers.
#include <gtest/gtest.h>

#include "shared/attribution/function_names.h"
#include "shared/attribution/pattern.h"
#include "shared/attribution/wrappers.h"

namespace tinyprof::analyzer {
namespace {

TEST(FunctionNames, ABareNameHasOnlyItsScopes) {
  for (const auto& [function, bare] : std::vector<std::pair<const char*, const char*>>{
           {"void std::vector<int, std::allocator<int> >::_M_realloc_insert<int const&>(int*, int const&)",
            "std::vector::_M_realloc_insert"},
           {"std::unique_ptr<Row> db::make<Row>(int)", "db::make"},
           {"(anonymous namespace)::Table::name[abi:cxx11]() const &", "Table::name"},
           {"Log& operator<< <int>(Log&, int)", "operator<<"},
           {"Key::operator<(Key const&) const", "Key::operator<"},
           {"Row::operator new[](unsigned long)", "Row::operator new[]"},
           {"run(int)::{lambda(char)#2}::operator()(char) const", "run::{lambda}::operator()"},
           {"decltype (({parm#1}.size)()) count<Rows>(Rows&)", "count"},
           {"<alloc::vec::Vec<T,A> as core::clone::Clone>::clone", "alloc::vec::Vec::clone"},
           {"<T as alloc::string::ToString>::to_string", "alloc::string::ToString::to_string"},
           {"shop::load::<fn(u8) -> u8>::{closure#0}", "shop::load::{closure#0}"},
           {"keep__anon_2270", "keep"},
           {"<module>", "<module>"},
           {"load.<locals>.<listcomp>", "load.<locals>.<listcomp>"},
           {"JS:*parse /srv/app.js:3:14", "JS:*parse /srv/app.js:3:14"}}) {
    EXPECT_EQ(bare_name(function), bare);
  }
}

TEST(FunctionNames, OnlyLongNamesAreShortened) {
  EXPECT_EQ(short_name("void sort<int>(int*, int*)"), "void sort<int>(int*, int*)");
  EXPECT_EQ(
      short_name("void db::Index<std::pair<int const, long> >::add<long>(std::vector<long, std::allocator<long> >&)"),
      "db::Index<...>::add<...>(std::vector&)");
  EXPECT_EQ(short_name("db::Table::insert(db::Transaction&, db::Row const&, db::Options const&) const"),
            "db::Table::insert(...)");
}

TEST(Patterns, FollowLeakSanitizer) {
  EXPECT_TRUE(matches_part("load", "db::load_rows()"));
  EXPECT_TRUE(matches_part("^db::*rows", "db::load_rows()"));
  EXPECT_TRUE(matches_part(".so$", "/opt/a.so/b.so"));
  EXPECT_FALSE(matches_part("^load", "db::load_rows()"));
  EXPECT_FALSE(matches_part("rows$", "db::load_rows()"));
  EXPECT_FALSE(matches_part("rows*load", "db::load_rows()"));
  EXPECT_FALSE(matches_part("*", ""));
}

TEST(Wrappers, AllocatorsAndLibrariesAreKnownAndTheirUsersAreNot) {
  const auto role = [](const char* function, const char* file = "") {
    return Wrappers().role({function, file}, "/app");
  };
  for (const char* name : {"xmalloc", "zmalloc", "ztrycalloc_usable", "jv_mem_alloc", "g_malloc0", "sqlite3Malloc",
                           "CRYPTO_zalloc", "PyObject_Malloc", "__rust_alloc", "Row::operator new(unsigned long)",
                           "PoolAllocator<int>::allocate(unsigned long)"}) {
    EXPECT_EQ(role(name), Role::allocator) << name;
  }
  for (const char* name : {"int* std::uninitialized_copy<int*, int*>(int*, int*, int*)", "alloc::vec::from_elem",
                           "<alloc::string::String as core::clone::Clone>::clone"}) {
    EXPECT_EQ(role(name), Role::library) << name;
  }
  for (const char* name : {"av_frame_alloc", "allocate_rows", "test_realloc", "malloc_many", "core::Engine::load(int)",
                           "std::vector<int> load<int>(int)", "<shop::Basket as core::clone::Clone>::clone"}) {
    EXPECT_EQ(role(name), Role::program) << name;
  }
  EXPECT_EQ(role("alloc", "/opt/lib/zig/std/heap.zig"), Role::library);
  EXPECT_EQ(role("core::inlined", "/src/engine.cpp"), Role::program);
}

}  // namespace
}  // namespace tinyprof::analyzer
