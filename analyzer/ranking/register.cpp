// Registers the reports that rank and compare call sites.
#include "analyzer/ranking/commands.h"

namespace tinyprof::analyzer {

void register_ranking(Registry& registry) {
  registry.commands.insert(registry.commands.end(), {top_command(), diff_command(), check_command()});
}

}  // namespace tinyprof::analyzer
