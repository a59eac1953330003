/* From a built graph to ONNX's protobuf messages, and from those to bytes.
 *
 * The schema is proto2, so a number or bytes field is written only if its has_ flag is set. */
#include "engine/base/files.h"
#include "engine/base/json.h"
#include "engine/onnx/builder.h"

#include "onnx.pb-c.h"

#include <string.h>

enum { IR_VERSION = 8, OPSET = 17, CLASSICAL_OPSET = 2 };
static const char CLASSICAL_DOMAIN[] = "ai.onnx.ml", ROWS_AXIS[] = "N";

static void *new_message(Arena *arena, const ProtobufCMessageDescriptor *descriptor) {
    void *message = arena_alloc(arena, 1, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

#define NEW(arena, message) new_message(arena, &onnx__##message##__descriptor)
#define APPEND(arena, message, field, item) (*ARENA_PUSH(arena, (message)->field, (message)->n_##field) = (item))

/* A column keeps its input though nothing reads it. */
static void mark_needed(OnnxGraph *graph) {
    for (int i = graph->value_count - 1; i >= 0; i--) {
        OnnxValue *value = graph->values[i];
        value->is_needed |= value->is_output || value->role == ONNX_INPUT;
        for (int input = 0; value->is_needed && input < value->input_count; input++)
            value->inputs[input]->is_needed = true;
    }
}

/* `taken` holds each name, with the last number that was put after it. */
static const char *unique_name(Arena *arena, NameMap *taken, const char *wanted) {
    const char *name = wanted;
    while (!name_map_add(taken, arena, name, 0))
        name = arena_format(arena, "%s_%lld", wanted, (long long)++*name_map_slot(taken, arena, wanted));
    return name;
}

/* A column may be called anything, so the inputs choose first. */
static void name_values(OnnxGraph *graph, NameMap *taken) {
    for (int pass = 0; pass < 2; pass++)
        for (OnnxValue **value = graph->values; value < graph->values + graph->value_count; value++)
            if ((*value)->is_needed && ((*value)->role == ONNX_INPUT) == (pass == 0))
                (*value)->name = unique_name(graph->arena, taken, (*value)->name);
}

static Onnx__ValueInfoProto *encode_port(Arena *arena, const OnnxValue *value) {
    Onnx__TypeProto__Tensor *tensor = NEW(arena, type_proto__tensor);
    tensor->has_elem_type = true;
    tensor->elem_type = (int32_t)value->type;
    tensor->shape = NEW(arena, tensor_shape_proto);
    for (int axis = -1; axis < value->shape.rank; axis++) {
        Onnx__TensorShapeProto__Dimension *dimension = NEW(arena, tensor_shape_proto__dimension);
        if (axis < 0) {
            dimension->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
            dimension->dim_param = (char *)ROWS_AXIS;
        } else {
            dimension->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
            dimension->dim_value = value->shape.sizes[axis];
        }
        APPEND(arena, tensor->shape, dim, dimension);
    }
    Onnx__ValueInfoProto *port = NEW(arena, value_info_proto);
    port->name = (char *)value->name;
    port->type = NEW(arena, type_proto);
    port->type->value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    port->type->tensor_type = tensor;
    return port;
}

static Onnx__TensorProto *encode_constant(Arena *arena, OnnxValue *value) {
    Onnx__TensorProto *tensor = NEW(arena, tensor_proto);
    size_t element_size = value->type == ONNX_FLOAT ? sizeof(float) : sizeof(int64_t);
    tensor->name = (char *)value->name;
    tensor->n_dims = (size_t)value->shape.rank;
    tensor->dims = value->shape.sizes;
    tensor->has_data_type = tensor->has_raw_data = true;
    tensor->data_type = (int32_t)value->type;
    tensor->raw_data = (ProtobufCBinaryData){(size_t)shape_count(value->shape) * element_size, (void *)value->elements};
    return tensor;
}

static void encode_list(Arena *arena, const OnnxAttribute *list, Onnx__AttributeProto *message) {
    if (list->type == ONNX_FLOAT) {
        message->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOATS;
        message->floats = (float *)list->items;
        message->n_floats = (size_t)list->count;
    } else if (list->type == ONNX_INT64) {
        message->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS;
        message->ints = (int64_t *)list->items;
        message->n_ints = (size_t)list->count;
    } else {
        message->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRINGS;
        const char *const *texts = list->items;
        for (int64_t i = 0; i < list->count; i++)
            APPEND(arena, message, strings, ((ProtobufCBinaryData){strlen(texts[i]), (uint8_t *)texts[i]}));
    }
}

static Onnx__AttributeProto *encode_attribute(Arena *arena, const OnnxAttribute *attribute) {
    Onnx__AttributeProto *message = NEW(arena, attribute_proto);
    message->name = (char *)attribute->name;
    message->has_type = true;
    if (attribute->is_list) {
        encode_list(arena, attribute, message);
    } else if (attribute->type == ONNX_FLOAT) {
        message->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT;
        message->has_f = true;
        message->f = *(const float *)attribute->items;
    } else {
        message->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT;
        message->has_i = true;
        message->i = *(const int64_t *)attribute->items;
    }
    return message;
}

static Onnx__NodeProto *encode_node(Arena *arena, const OnnxValue *value, NameMap *taken) {
    Onnx__NodeProto *node = NEW(arena, node_proto);
    node->name = (char *)value->name;
    node->op_type = (char *)value->op_type;
    node->domain = value->is_classical ? (char *)CLASSICAL_DOMAIN : NULL;
    for (int i = 0; i < value->input_count; i++)
        APPEND(arena, node, input, (char *)value->inputs[i]->name);
    if (value->is_second_result) APPEND(arena, node, output, (char *)unique_name(arena, taken, "unused"));
    APPEND(arena, node, output, (char *)value->name);
    for (int i = 0; i < value->attribute_count; i++)
        APPEND(arena, node, attribute, encode_attribute(arena, &value->attributes[i]));
    return node;
}

static Onnx__GraphProto *encode_graph(OnnxGraph *graph) {
    Arena *arena = graph->arena;
    NameMap *taken = ARENA_NEW(graph->arena, NameMap);
    mark_needed(graph);
    name_values(graph, taken);
    Onnx__GraphProto *message = NEW(arena, graph_proto);
    message->name = "model";
    for (int i = 0; i < graph->value_count; i++) {
        OnnxValue *value = graph->values[i];
        if (!value->is_needed) continue;
        switch (value->role) {
        case ONNX_INPUT: APPEND(arena, message, input, encode_port(arena, value)); break;
        case ONNX_CONSTANT: APPEND(arena, message, initializer, encode_constant(arena, value)); break;
        case ONNX_NODE: APPEND(arena, message, node, encode_node(arena, value, taken)); break;
        }
        if (value->is_output) APPEND(arena, message, output, encode_port(arena, value));
    }
    return message;
}

static Onnx__OperatorSetIdProto *encode_opset(Arena *arena, const char *domain, int64_t version) {
    Onnx__OperatorSetIdProto *opset = NEW(arena, operator_set_id_proto);
    opset->domain = (char *)domain;
    opset->has_version = true;
    opset->version = version;
    return opset;
}

/* Many runtimes have only the standard domain, so the other is named only where it is used. */
static bool has_classical_node(const Onnx__GraphProto *graph) {
    for (size_t i = 0; i < graph->n_node; i++)
        if (graph->node[i]->domain) return true;
    return false;
}

static Onnx__ModelProto *encode_model(OnnxGraph *graph, const json_t *metadata) {
    Arena *arena = graph->arena;
    Onnx__ModelProto *model = NEW(arena, model_proto);
    model->has_ir_version = true;
    model->ir_version = IR_VERSION;
    model->producer_name = "traind";
    model->graph = encode_graph(graph);
    APPEND(arena, model, opset_import, encode_opset(arena, "", OPSET));
    if (has_classical_node(model->graph))
        APPEND(arena, model, opset_import, encode_opset(arena, CLASSICAL_DOMAIN, CLASSICAL_OPSET));
    const char *key;
    json_t *text;
    json_object_foreach ((json_t *)metadata, key, text) {
        Onnx__StringStringEntryProto *entry = NEW(arena, string_string_entry_proto);
        entry->key = (char *)key;
        entry->value = (char *)json_string_value(text);
        APPEND(arena, model, metadata_props, entry);
    }
    return model;
}

typedef struct {
    ProtobufCBuffer buffer;
    FILE *stream;
} StreamBuffer;

static void append_to_stream(ProtobufCBuffer *buffer, size_t length, const uint8_t *bytes) {
    if (length) fwrite(bytes, 1, length, ((StreamBuffer *)buffer)->stream);
}

bool onnx_encode(OnnxGraph *graph, const json_t *metadata, FILE *stream) {
    if (error_is_set(graph->error)) return false;
    const Onnx__ModelProto *model = encode_model(graph, metadata);
    if (onnx__model_proto__get_packed_size(model) > ONNX_MOST_BYTES)
        return error_set(graph->error, ERROR_INVALID, "not_in_onnx", "the model is larger than an ONNX file's 2 GiB");
    StreamBuffer output = {{append_to_stream}, stream};
    onnx__model_proto__pack_to_buffer(model, &output.buffer);
    return stream_finish(stream, graph->error);
}
