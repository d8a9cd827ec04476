#include "shared/ledger/packed/records.h"

#include <concepts>
#include <limits>
#include <string>

#include "shared/ledger/model/names.h"

namespace tinyprof::ledger::packed {
namespace {

template <class Value>
void put_member(ColumnWriters& columns, const Value& value) {
  if constexpr (std::same_as<Value, std::string>) {
    columns.text.put_text(value);
  } else {
    columns.rest.put(static_cast<uint64_t>(value));
  }
}

template <class Value>
void take_member(ColumnReaders& columns, Value& value) {
  if constexpr (std::same_as<Value, std::string>) {
    value = columns.text.take_text();
  } else if constexpr (std::same_as<Value, uint64_t>) {
    value = columns.rest.take();
  } else if constexpr (std::is_enum_v<Value>) {
    value = static_cast<Value>(columns.rest.take_below(names<Value>.size()));
  } else {
    value = static_cast<Value>(columns.rest.take_below(uint64_t{std::numeric_limits<Value>::max()} + 1));
  }
}

// Each of these lists the members of a type, in file order.
void for_form(auto& form, auto visit) {
  visit(form.scope_id, form.allocator_id, form.alignment, form.thread, form.kind, form.layer, form.producer, form.call,
        form.succeeded, form.tracked, form.wraps, form.modes);
}

void for_detail(auto& detail, auto visit) {
  visit(detail.return_address, detail.recording_failures, detail.producer_id, detail.generation, detail.owner_cookie,
        detail.lifecycle_disposition, detail.lifecycle_reason, detail.retains_freed_memory,
        detail.lifecycle_instrumented, detail.observation_prefix_complete, detail.protection, detail.page_flags,
        detail.label, detail.scope, detail.note.topic, detail.note.json);
}

void for_coverage(auto& coverage, auto visit) {
  visit(coverage.universe, coverage.observer_control_operations);
  for (const CoverageCategory& category : coverage_categories) visit(coverage.*category.member);
}

auto putter(ColumnWriters& columns) {
  return [&columns](const auto&... member) { (put_member(columns, member), ...); };
}

auto taker(ColumnReaders& columns) {
  return [&columns](auto&... member) { (take_member(columns, member), ...); };
}

}  // namespace

void put_form(ColumnWriters& columns, const Form& form) { for_form(form, putter(columns)); }

Form take_form(ColumnReaders& columns) {
  Form form{};
  for_form(form, taker(columns));
  return form;
}

// A mask of those that are not zero, and then each of them.
void put_residuals(ColumnWriters& columns, Residuals residuals) {
  const auto all = residuals.all();
  uint64_t mask = 0;
  for (size_t i = 0; i < all.size(); ++i) mask |= static_cast<uint64_t>(*all[i] != 0) << i;
  columns.rest.put(mask);
  for (; mask != 0; mask &= mask - 1) columns.rest.put(zigzag(*all[std::countr_zero(mask)]));
}

Residuals take_residuals(ColumnReaders& columns) {
  Residuals residuals;
  const auto all = residuals.all();
  for (uint64_t mask = columns.rest.take_below(1U << all.size()); mask != 0; mask &= mask - 1) {
    *all[std::countr_zero(mask)] = unzigzag(columns.rest.take());
  }
  return residuals;
}

void put_detail(ColumnWriters& columns, const Detail& detail) { for_detail(detail, putter(columns)); }
void take_detail(ColumnReaders& columns, Detail& detail) { for_detail(detail, taker(columns)); }

void put_digest(ColumnWriters& columns, const Digest& digest) {
  for (const uint8_t byte : digest) put_member(columns, byte);
}

Digest take_digest(ColumnReaders& columns) {
  Digest digest{};
  for (uint8_t& byte : digest) take_member(columns, byte);
  return digest;
}

void put_coverage(ColumnWriters& columns, const Coverage& coverage) { for_coverage(coverage, putter(columns)); }

Coverage take_coverage(ColumnReaders& columns) {
  Coverage coverage;
  for_coverage(coverage, taker(columns));
  return coverage;
}

}  // namespace tinyprof::ledger::packed
