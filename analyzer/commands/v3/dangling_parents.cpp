// Lists the parents that never came, each with the site of the child that named it.
#include "analyzer/commands/v3/commands.h"
#include "analyzer/commands/v3/fields.h"

namespace tinyprof::analyzer {
namespace {

void add_scope(Row& row, const ReplayResult& ledger, uint32_t id) {
  const auto scope = ledger.scopes.find(id);
  if (scope != ledger.scopes.end()) {
    row.text("observed_child_scope", scope->second);
  } else {
    row.null("observed_child_scope", R"("unknown")");
  }
}

void write_orphan(Row&& row, const ReplayResult& ledger, const Orphan& orphan) {
  const ledger::Event& child = orphan.event;
  row.number("missing_parent_operation_id", child.parent_operation_id)
      .number("observed_child_operation_id", child.operation_id)
      .number("observed_child_sequence", child.seq)
      .number("observed_child_scope_id", child.scope_id);
  if (!row.is_text()) add_scope(row, ledger, child.scope_id);
  row.word("observed_child_operation", name_of(child.kind))
      .word("observed_child_layer", name_of(child.layer))
      .word("observed_child_producer", name_of(child.producer));
  add_outcome(row, child.succeeded, "observed_child_");
  row.number("observed_child_requested_bytes", ledger::is_memory_operation(child.kind) ? requested_bytes(child) : 0)
      .number("observed_child_stack_id", child.stack_id);
  if (row.is_text()) add_scope(row, ledger, child.scope_id);
  const uint64_t site = orphan.stack != 0 ? ledger.stacks.site(orphan.stack) : orphan.return_address - 1;
  row.address("observed_child_site_address", site);
  add_symbol(row, "observed_child_site", ledger, site);
}

}  // namespace

void write_dangling_parents(const DanglingParents::Evidence& evidence, uint64_t max_rows, Output& out) {
  const uint64_t shown = std::min<uint64_t>(evidence.orphans.size(), max_rows);
  add_digest(Row(out, "causal_root_error", "causal_roots_error")
                 .word("code", "dangling_parent_operation")
                 .word("diagnostic_universe", "all_memory_operations")
                 .number("missing_parents", evidence.orphans.size())
                 .number("displayed_missing_parents", shown),
             evidence.ledger);
  for (const Orphan& orphan : std::span(evidence.orphans).first(shown)) {
    write_orphan(Row(out, "causal_root_dangling_parent", "dangling_parent"), evidence.ledger, orphan);
  }
  out.finish();
}

}  // namespace tinyprof::analyzer
