// Short names, patterns, and which functions are wrappers.
#include <gtest/gtest.h>

#include "shared/attribution/function_names.h"
#include "shared/attribution/installed_code.h"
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
                           "PoolAllocator<int>::allocate(unsigned long)", "g_slist_prepend", "zcalloc_num", "valkey_malloc_cache_aligned", "ztrymalloc_usable_internal", "__realloc_func", "__wt_realloc_noclear", "mongo::mongoMalloc(unsigned long)", "<rustc_arena::DroplessArena>::grow", "g_object_new_valist",
                           "_rjem_mallocx", "<app::Counting as core::alloc::global::GlobalAlloc>::alloc"}) {
    EXPECT_EQ(role(name), Role::allocator) << name;
  }
  for (const char* name : {"int* std::uninitialized_copy<int*, int*>(int*, int*, int*)", "alloc::vec::from_elem",
                           "<alloc::string::String as core::clone::Clone>::clone"}) {
    EXPECT_EQ(role(name), Role::library) << name;
  }
  for (const char* name : {"av_frame_alloc", "av_frame_alloc_internal", "zmalloc_get_rss", "func", "allocate_rows", "test_realloc", "malloc_many", "core::Engine::load(int)",
                           "std::vector<int> load<int>(int)", "<shop::Basket as core::clone::Clone>::clone"}) {
    EXPECT_EQ(role(name), Role::program) << name;
  }
  EXPECT_EQ(role("alloc", "/opt/lib/zig/std/heap.zig"), Role::library);
  EXPECT_EQ(role("core::inlined", "/src/engine.cpp"), Role::program);
  EXPECT_EQ(role("nlohmann::basic_json::create", "/usr/include/nlohmann/json.hpp"), Role::library);
  EXPECT_EQ(role("shop::Basket::add", "/home/shop/include/basket.h"), Role::program);
}

TEST(InstalledCode, IsToldFromTheAuthorsByWhereItLies) {
  using enum Provenance;
  ledger::ProcessNote process;
  process.executable = "/opt/conda/bin/python3.12";
  process.argv = {"/srv/.venv/bin/python"};
  const InstalledCode code(process, process.executable);
  const auto of_module = [&](const char* file) { return code.of_python({"<module>", file, 1}); };
  EXPECT_EQ(of_module("/srv/app/lib/python_tools.py"), own);
  EXPECT_EQ(of_module("<string>"), own);
  EXPECT_EQ(of_module("/srv/bin/import-orders"), own);
  EXPECT_EQ(of_module("/srv/.venv/lib/python3.12/site-packages/numpy/__init__.py"), package);
  EXPECT_EQ(of_module("/opt/conda/lib/python3.12/json/decoder.py"), standard_library);
  EXPECT_EQ(of_module("/srv/.venv/bin/black"), runtime) << "or else it would be the site of everything";
  EXPECT_EQ(code.of_python({"__create_fn__.<locals>.__init__", "<string>", 3}), runtime);
  EXPECT_EQ(code.of_native({}, "/opt/conda/lib/libopenblas.so.0"), native_library);
  EXPECT_EQ(code.of_native({}, "/srv/build/fast.cpython-312-x86_64-linux-gnu.so"), own);
  EXPECT_EQ(InstalledCode::of_generated({"parse", "/srv/node_modules/@scope/yaml/index.js"}), package);
  EXPECT_EQ(InstalledCode::of_generated({"java.util.ArrayList.grow(int)", ""}), standard_library);
  EXPECT_EQ(InstalledCode::of_generated({"StubRoutines (1)", ""}), runtime);
  EXPECT_EQ(package_of("/srv/node_modules/@scope/yaml/index.js"), "@scope/yaml");
  EXPECT_EQ(package_of("/usr/lib/python3.11/lib-dynload/_sqlite3.cpython-311-x86_64-linux-gnu.so"), "_sqlite3");
  EXPECT_EQ(package_of("/srv/app.py"), "");
}

}  // namespace
}  // namespace tinyprof::analyzer
