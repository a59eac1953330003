#include "engine/base/memory.h"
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

/* The decoder averages the pixels down to twice the size that is wanted, which leaves the filter enough. It then skips
 * its smoothing, and turns far fewer of them to RGB. */
static bool read_shrunk(const WebPData *data, WebPDecoderConfig *config, const Picture *wanted, StoredPicture *picture,
                        Error *error) {
    Picture size = picture_as_stored(picture, wanted);
    config->options.use_scaling = picture->height > 2 * size.height || picture->width > 2 * size.width;
    picture->height = config->options.scaled_height = (int)size_min(picture->height, 2 * size.height);
    picture->width = config->options.scaled_width = (int)size_min(picture->width, 2 * size.width);
    int stride = picture->width * (config->input.has_alpha ? 4 : 3);
    picture->pixels = arena_try_alloc(&picture->arena, picture->height, (size_t)stride, error);
    if (!picture->pixels) return false;
    config->output.colorspace = config->input.has_alpha ? MODE_RGBA : MODE_RGB;
    config->output.is_external_memory = true;
    config->output.u.RGBA = (WebPRGBABuffer){picture->pixels, stride, (size_t)stride * (size_t)picture->height};
    if (WebPDecode(data->bytes, data->size, config) != VP8_STATUS_OK)
        return picture_refuse_damage(error, "WebP", "its pixels cannot be decoded");
    if (config->input.has_alpha) picture_put_on_white(picture, false);
    return true;
}

bool picture_read_webp(Span bytes, const Picture *wanted, StoredPicture *picture, Error *error) {
    WebPData data = {(const uint8_t *)bytes.bytes, (size_t)bytes.length};
    if (!read_header(&data, picture, error)) return false;
    if (!wanted) return true;
    if (!picture_check_memory(picture, bytes, error)) return false;
    WebPDecoderConfig config;
    bool is_still = WebPInitDecoderConfig(&config) &&
                    WebPGetFeatures(data.bytes, data.size, &config.input) == VP8_STATUS_OK &&
                    !config.input.has_animation;
    if (is_still && wanted->framing.is_prescaled) return read_shrunk(&data, &config, wanted, picture, error);
    return read_pixels(&data, picture, error);
}
