// Compiles only if the core's and the stand-in's cuvid declarations agree with NVIDIA's headers.
#include <ffnvcodec/dynlink_cuda.h>
#include <ffnvcodec/dynlink_nvcuvid.h>

#include "cuda/cuvid.h"
#include "libnvcuvid/structs.h"

namespace core = filmstrip::cuda;

// Each block below says which structs `Nvidia`, `Core` and `Standin` are.
#define SAME_SIZE static_assert(sizeof(Core) == sizeof(Nvidia) && sizeof(Standin) == sizeof(Nvidia))
#define MATCH(Type, ours, theirs)                                   \
  static_assert(offsetof(Type, ours) == offsetof(Nvidia, theirs) && \
                sizeof(Type::ours) == sizeof(Nvidia::theirs))
#define FIELD(theirs, in_core, in_standin) \
  MATCH(Core, in_core, theirs);            \
  MATCH(Standin, in_standin, theirs)
#define SAME_NAME(theirs, ours) FIELD(theirs, ours, ours)

namespace capabilities {
using Nvidia = CUVIDDECODECAPS;
using Core = core::DecodeCaps;
using Standin = standin::Capabilities;
SAME_SIZE;
SAME_NAME(eCodecType, codec);
SAME_NAME(eChromaFormat, chroma_format);
FIELD(nBitDepthMinus8, bit_depth_minus8, extra_depth);
SAME_NAME(bIsSupported, supported);
SAME_NAME(nNumNVDECs, engines);
SAME_NAME(nOutputFormatMask, output_formats);
SAME_NAME(nMaxWidth, max_width);
SAME_NAME(nMaxHeight, max_height);
SAME_NAME(nMaxMBCount, max_macroblocks);
SAME_NAME(nMinWidth, min_width);
SAME_NAME(nMinHeight, min_height);
}  // namespace capabilities

namespace decoder {
using Nvidia = CUVIDDECODECREATEINFO;
using Core = core::DecoderInfo;
using Standin = standin::DecoderSettings;
SAME_SIZE;
SAME_NAME(ulWidth, width);
SAME_NAME(ulHeight, height);
SAME_NAME(ulNumDecodeSurfaces, decode_surfaces);
SAME_NAME(CodecType, codec);
SAME_NAME(ChromaFormat, chroma_format);
SAME_NAME(ulCreationFlags, flags);
FIELD(bitDepthMinus8, bit_depth_minus8, extra_depth);
SAME_NAME(ulIntraDecodeOnly, intra_only);
SAME_NAME(ulMaxWidth, max_width);
SAME_NAME(ulMaxHeight, max_height);
SAME_NAME(display_area, display_area);
SAME_NAME(OutputFormat, output_format);
FIELD(DeinterlaceMode, deinterlace_mode, deinterlace);
SAME_NAME(ulTargetWidth, target_width);
SAME_NAME(ulTargetHeight, target_height);
SAME_NAME(ulNumOutputSurfaces, output_surfaces);
SAME_NAME(vidLock, lock);
SAME_NAME(target_rect, target_area);
}  // namespace decoder

namespace picture {
using Nvidia = CUVIDPICPARAMS;
using Core = core::PictureParams;
using Standin = standin::CodedPicture;
SAME_SIZE;
SAME_NAME(CurrPicIdx, surface);
MATCH(Standin, bytes, nBitstreamDataLen);
MATCH(Standin, data, pBitstreamData);
}  // namespace picture

namespace mapping {
using Nvidia = CUVIDPROCPARAMS;
using Core = core::MapParams;
using Standin = standin::MapSettings;
SAME_SIZE;
SAME_NAME(progressive_frame, progressive);
SAME_NAME(output_stream, stream);
}  // namespace mapping

namespace decode_status {
using Nvidia = CUVIDGETDECODESTATUS;
using Core = core::DecodeStatus;
using Standin = standin::DecodeStatus;
SAME_SIZE;
SAME_NAME(decodeStatus, status);
}  // namespace decode_status

namespace format {
using Nvidia = CUVIDEOFORMAT;
using Core = core::VideoFormat;
using Standin = standin::VideoFormat;
SAME_SIZE;
SAME_NAME(codec, codec);
SAME_NAME(min_num_decode_surfaces, min_surfaces);
FIELD(coded_width, coded_width, width);
FIELD(coded_height, coded_height, height);
SAME_NAME(display_area, display_area);
SAME_NAME(chroma_format, chroma_format);
}  // namespace format

namespace parser {
using Nvidia = CUVIDPARSERPARAMS;
using Core = core::ParserParams;
using Standin = standin::ParserSettings;
SAME_SIZE;
SAME_NAME(CodecType, codec);
FIELD(ulMaxNumDecodeSurfaces, max_surfaces, decode_surfaces);
SAME_NAME(ulErrorThreshold, error_threshold);
FIELD(ulMaxDisplayDelay, max_display_delay, display_delay);
SAME_NAME(pUserData, user);
SAME_NAME(pfnSequenceCallback, on_sequence);
SAME_NAME(pfnDecodePicture, on_picture);
SAME_NAME(pfnDisplayPicture, on_display);
}  // namespace parser

namespace packet {
using Nvidia = CUVIDSOURCEDATAPACKET;
using Core = core::Packet;
using Standin = standin::Packet;
SAME_SIZE;
SAME_NAME(flags, flags);
FIELD(payload_size, size, bytes);
SAME_NAME(payload, data);
}  // namespace packet

static_assert(sizeof(standin::DisplayedPicture) == sizeof(CUVIDPARSERDISPINFO));

static_assert(core::kCodecHevc == cudaVideoCodec_HEVC);
static_assert(core::kChroma420 == cudaVideoChromaFormat_420);
static_assert(core::kSurfaceNv12 == cudaVideoSurfaceFormat_NV12);
static_assert(core::kPreferVideoEngines == cudaVideoCreate_PreferCUVID);
static_assert(core::kPacketEndsPicture == CUVID_PKT_ENDOFPICTURE);
static_assert(core::kDecodeInProgress == cuvidDecodeStatus_InProgress);
static_assert(core::kDecodeError == cuvidDecodeStatus_Error);
static_assert(core::kDecodeErrorConcealed == cuvidDecodeStatus_Error_Concealed);
