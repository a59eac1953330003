#include "engine/data/formats/picture_codecs.h"

#include <webp/demux.h>

static bool read_header(const WebPData *data, StoredPicture *picture, Error *error) {
    WebPDemuxer *demuxer = WebPDemux(data);
    if (!demuxer) return picture_refuse_damage(error, "WebP", "its header is wrong, or it has been cut short");
    WebPChunkIterator chunk;
    if (WebPDemuxGetChunk(demuxer, "EXIF", 1, &chunk)) {
        Span exif = {(const char *)chunk.chunk.bytes, (int64_t)chunk.chunk.size};
        span_take_prefix(&exif, SPAN("Exif\0\0")); /* which some writers copy from a JPEG */
        picture_set_orientation(picture, exif);
        WebPDemuxReleaseChunkIterator(&chunk);
    }
    int height = (int)WebPDemuxGetI(demuxer, WEBP_FF_CANVAS_HEIGHT);
    int width = (int)WebPDemuxGetI(demuxer, WEBP_FF_CANVAS_WIDTH);
    picture->has_more_frames = WebPDemuxGetI(demuxer, WEBP_FF_FRAME_COUNT) > 1;
    WebPDemuxDelete(demuxer);
    return picture_set_size(picture, height, width, 3, error);
}

static void release_decoder(void *decoder) {
    WebPAnimDecoderDelete(decoder);
}

/* The decoder of animations takes a still picture for one of a single frame. Its pixels are RGBA. */
static bool read_pixels(const WebPData *data, StoredPicture *picture, Error *error) {
    WebPAnimDecoder *decoder = WebPAnimDecoderNew(data, NULL);
    arena_defer(&picture->arena, release_decoder, decoder);
    if (!decoder || !WebPAnimDecoderGetNext(decoder, &picture->pixels, &(int){0}))
        return picture_refuse_damage(error, "WebP", "its pixels cannot be decoded");
    picture_put_on_white(picture, false);
    return true;
}

bool picture_read_webp(Span bytes, const Picture *wanted, StoredPicture *picture, Error *error) {
    WebPData data = {(const uint8_t *)bytes.bytes, (size_t)bytes.length};
    if (!read_header(&data, picture, error)) return false;
    return !wanted || (picture_check_memory(picture, bytes, error) && read_pixels(&data, picture, error));
}
