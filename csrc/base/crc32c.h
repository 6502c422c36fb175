// CRC-32C (Castagnoli), the checksum of tiles and columns.
#pragma once

#include "base/span.h"

namespace filmstrip {

// Pass the CRC of the bytes before these to continue it.
uint32_t crc32c(ByteSpan bytes, uint32_t crc = 0);

}  // namespace filmstrip
