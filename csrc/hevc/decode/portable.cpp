// The scalar parser, for processors that have no form of the lanes.
#include "hevc/decode/scalar/residual.h"
#include "hevc/decode/stages.h"

namespace filmstrip::hevc::portable {

void parse(ParsedTile& tile) {
  note_run(Kernel::kParse, kInstructionSet);
  ContextMemory memory;
  const Contexts contexts(memory, 0);
  contexts.reset(tile.slice.qp);
  HeaderParser headers;
  headers.begin(tile);
  parse_rest(tile, headers, contexts, first_state(tile.slice));
}

}  // namespace filmstrip::hevc::portable
