/* From a folder to a model's file: its architecture lists the layers, and each variable then takes its tensor. */
#include "engine/base/memory.h"
#include "engine/model/model.h"
#include "engine/pretrained.h"
#include "engine/pretrained/blueprint.h"

#include <fnmatch.h>

typedef struct {
    const char *model_type;
    const char *prefix; /* of its tensors, when it was saved with a head */
    Architecture *describe;
} KnownModel;

static const KnownModel KNOWN_MODELS[] = {
    {"bert", "bert.", bert_describe},
    {"distilbert", "distilbert.", distilbert_describe},
    {"xlm-roberta", "roberta.", xlm_roberta_describe},
    {"resnet", "resnet.", resnet_describe},
    {"vit", "vit.", vit_describe},
    {"dinov2", "dinov2.", dinov2_describe},
};

/* timm's others, such as resnet50d, have stems and shortcuts of their own. */
static const char TIMM_NAMES[] = "@(resnet+([0-9])|wide_resnet+([0-9])_2|resnext+([0-9])_+([0-9])x+([0-9])d)";
static const char SUPPORTED[] =
    "bert, distilbert, xlm-roberta, resnet, vit and dinov2, and timm's plain resnet, wide_resnet and resnext";

static void release_tensors(void *file) {
    safetensors_close(file);
}

static void index_tensors(Blueprint *blueprint, Span bytes, const char *prefix) {
    TensorFile *file = ARENA_NEW(blueprint->arena, TensorFile);
    arena_defer(blueprint->arena, release_tensors, file);
    if (!safetensors_view(file, bytes.bytes, bytes.length, blueprint->folder->error)) return;
    for (const Tensor *tensor = file->tensors; tensor < file->tensors + file->count; tensor++) {
        const char *name = tensor->name + (text_starts_with(tensor->name, prefix) ? strlen(prefix) : 0);
        *name_map_slot(&blueprint->tensor_by_name, blueprint->arena, name) = blueprint->tensor_count;
        *ARENA_PUSH(blueprint->arena, blueprint->tensors, blueprint->tensor_count) = *tensor;
    }
}

static bool refuse_missing(const Folder *folder, const char *name) {
    if (!folder->other_weights)
        return folder_refuse(folder,
                             "the archive has no %s. A model's folder holds config.json, model.safetensors, and its "
                             "tokenizer's or preprocessor's files; the supported architectures are %s",
                             name, SUPPORTED);
    return folder_refuse(
        folder,
        "the archive has no %s, and its %s is not read, as a pickle can run code. A model's folder "
        "holds config.json and model.safetensors, which save_pretrained writes; the supported architectures are %s",
        name, folder->other_weights, SUPPORTED);
}

static const KnownModel *find_model(const json_t *config, Error *error) {
    static const KnownModel TIMM_RESNET = {"resnet", "", timm_resnet_describe};
    const char *type = json_text_at(config, "model_type"), *of_timm = json_text_at(config, "architecture");
    for (size_t i = 0; i < COUNT_OF(KNOWN_MODELS); i++)
        if (text_equals(type, KNOWN_MODELS[i].model_type)) return &KNOWN_MODELS[i];
    if (of_timm && strlen(of_timm) < MOST_NAME_BYTES && fnmatch(TIMM_NAMES, of_timm, FNM_EXTMATCH) == 0)
        return &TIMM_RESNET;
    if (of_timm) type = of_timm;
    if (type)
        error_set(error, ERROR_INVALID, "unknown_architecture",
                  "config.json has the architecture \"%.100s\"; those supported are %s", type, SUPPORTED);
    else
        error_set(error, ERROR_INVALID, "unknown_architecture",
                  "config.json has no model_type; those supported are %s. If this is Keras's .keras, save the weights "
                  "as safetensors where they were trained",
                  SUPPORTED);
    return NULL;
}

bool pretrained_check_config(const char *path, Error *error) {
    json_auto_t *config = json_load_file(path, 0, NULL);
    return find_model(config, error) != NULL;
}

static bool describe(Blueprint *blueprint, const KnownModel *known) {
    const Folder *folder = blueprint->folder;
    for (int64_t i = 0; i < folder->index_by_name.count; i++)
        if (pretrained_names_weights(folder->index_by_name.entries[i]->name))
            index_tensors(blueprint, folder->contents[i], known->prefix);
    if (blueprint->tensor_count == 0) refuse_missing(folder, "model.safetensors");
    if (!blueprint_has_failed(blueprint)) known->describe(blueprint);
    return !blueprint_has_failed(blueprint);
}

/* NULL, with an error, if there is none of the right size. */
static const Tensor *find_source(const Blueprint *blueprint, const Variable *variable) {
    /* Our name for a part of a layer, and then the ends that their names may have. */
    static const char *const PARTS[][4] = {
        {"kernel", ".weight"},
        {"bias", ".bias"},
        {"embeddings", ".weight", ""},
        {"gamma", ".weight", ".gamma", ".lambda1"},
        {"beta", ".bias", ".beta"},
        {"moving_mean", ".running_mean"},
        {"moving_variance", ".running_var"},
    };
    const char *slash = strrchr(variable->name, '/'), *const *part = PARTS[0];
    const char *module = arena_format(blueprint->arena, "%.*s", (int)(slash - variable->name), variable->name);
    if (json_text_at(blueprint->modules, module)) module = json_text_at(blueprint->modules, module);
    for (size_t i = 0; i < COUNT_OF(PARTS); i++)
        if (text_equals(PARTS[i][0], slash + 1)) part = PARTS[i];
    const Tensor *source = NULL;
    for (size_t i = 1; !source && i < COUNT_OF(*PARTS) && part[i]; i++)
        source = blueprint_find(blueprint, arena_format(blueprint->arena, "%s%s", module, part[i]));
    if (!source)
        blueprint_refuse(blueprint, "the weights lack \"%s%s\", which config.json calls for", module, part[1]);
    else if (shape_count(source->shape) != variable->count || (part == PARTS[0] && source->shape.rank < 2))
        blueprint_refuse(blueprint, "\"%.200s\" is %s, which does not fit config.json", source->name,
                         shape_text(source->shape).text);
    return blueprint_has_failed(blueprint) ? NULL : source;
}

/* A kernel is [outputs, inputs, …window] there, and […window, inputs, outputs] here. */
static bool convert(const Blueprint *blueprint, const Variable *variable, Tensor *tensor) {
    const Tensor *source = find_source(blueprint, variable);
    float *ours =
        source ? arena_try_alloc(blueprint->arena, variable->count, sizeof *ours, blueprint->folder->error) : NULL;
    if (!ours) return false;
    bool is_kernel = text_equals(strrchr(variable->name, '/'), "/kernel"), is_finite = true;
    int64_t outputs = is_kernel ? source->shape.sizes[0] : 1,
            inputs = is_kernel ? source->shape.sizes[1] : variable->count;
    int64_t cells = variable->count / outputs / inputs;
    float *next = ours;
    for (int64_t cell = 0; cell < cells; cell++)
        for (int64_t input = 0; input < inputs; input++)
            for (int64_t output = 0; output < outputs; output++)
                is_finite &=
                    isfinite(*next++ = (float)tensor_get(source, (output * inputs + input) * cells + cell)) != 0;
    *tensor = (Tensor){variable->name, TENSOR_FLOAT32, variable->shape, (const char *)ours};
    return is_finite || blueprint_refuse(blueprint, "\"%.200s\" holds a number that is not finite", source->name);
}

/* The layers go through the same tables and checks as a spec's. */
static bool open_design(const Blueprint *blueprint, Design *design) {
    static const Field MODEL = {VARIANT_ITEM(ModelSpec), .variants = family_at, .tag = "type"};
    Target target = target_of_embedding();
    Arena *arena = blueprint->arena;
    json_auto_t *mistakes = json_array();
    json_t *model = arena_keep_json(arena, json_pack("{s:s, s:O}", "type", "network", "layers", blueprint->layers));
    *design = (Design){json_text_at(blueprint->config, "model_type"), field_decode(&MODEL, model, "", arena, mistakes),
                       ELEMENT_FLOAT32, .target = ARENA_COPY(arena, &target)};
    if (!features_open(&design->features, arena, arena_keep_json(arena, json_pack("[O]", blueprint->encoder))))
        return blueprint_refuse(blueprint, "the model has room for too few or too many tokens");
    if (json_array_size(mistakes) == 0 && design_open(design, arena, (Findings){mistakes})) return true;
    const json_t *first = json_array_get(mistakes, 0);
    return blueprint_refuse(blueprint, "the folder's settings and weights make no network: %s: %s",
                            json_text_at(first, "pointer"), json_text_at(first, "detail"));
}

bool folder_import(const Folder *folder, const char *model_path) {
    Arena *arena = folder->arena;
    json_auto_t *layers = json_array(), *modules = json_object(), *encoder = json_object(), *schema = json_pack("[{}]");
    Blueprint blueprint = {folder,  arena,   folder_json(folder, "config.json"), .layers = layers,
                           modules, encoder, json_array_get(schema, 0)};
    if (!blueprint.config) return refuse_missing(folder, "config.json");
    const KnownModel *known = find_model(blueprint.config, folder->error);
    Design design;
    if (!known || !describe(&blueprint, known) || !open_design(&blueprint, &design)) return false;
    TensorFile tensors = {.tensors = arena_alloc(arena, (size_t)design.variables.count, sizeof(Tensor))};
    for (; tensors.count < design.variables.count; tensors.count++)
        if (!convert(&blueprint, &design.variables.items[tensors.count], &tensors.tensors[tensors.count])) return false;
    return model_save((Mixture){&(Member){&design, 1, 1, &tensors}, 1}, schema, NULL, model_path, folder->error);
}

bool pretrained_import(const char *archive_path, const char *model_path, const char *scratch_folder, Error *error) {
    SCOPED_ARENA arena = {0};
    Folder folder;
    return folder_unpack(&folder, archive_path, scratch_folder, &arena, error) && folder_import(&folder, model_path);
}

double pretrained_flops_per_byte(const Model *model) {
    enum { BYTES_PER_TOKEN = 4 };
    double flops = 0;
    const Features *features = model->is_ours ? &model->members->design->features : &(Features){0};
    for (int i = 0; i < features->encoder_count; i++)
        if (features->encoders[i].encoding == &SUBWORDS_ENCODING)
            flops = model->flops_per_row / (double)features->encoders[i].dense_width;
    for (int64_t i = 0; i < model->backbones.count; i++)
        if (!backbone_reads_pictures(model->backbones.items[i]))
            flops = fmax(flops, model->backbones.items[i]->flops_per_step);
    return flops / BYTES_PER_TOKEN;
}
