#include "engine/setup/parties.h"

#include "engine/base/memory.h"

const Field FEDERATED_FIELDS[] = {
    {"parties", FIELD_LIST, REQUIRED, "The id of each party's dataset. Their columns must agree.",
     BETWEEN(1, MOST_PARTIES), .fields = TABLE({.type = FIELD_TEXT, BETWEEN(1, MOST_NAME_BYTES)})},
    {"local_epochs", FIELD_INTEGER, "1", "Passes of each party over its own rows in a round.",
     BETWEEN(1, MOST_LOCAL_EPOCHS)},
    {0},
};

static void mark_names(json_t *set, const json_t *names, bool are_wanted) {
    if (json_is_string(names)) json_object_set_new(set, json_string_value(names), json_boolean(are_wanted));
    for (size_t i = 0; i < json_array_size(names); i++)
        mark_names(set, json_array_get(names, i), are_wanted);
}

/* By each name that the spec gives: whether it may read that column. */
static json_t *named_columns(const Setup *setup) {
    const json_t *validation = setup_section(setup, "validation");
    const json_t *wanted[] = {setup_section(setup, "features"),
                              setup_section(setup, "target"),
                              setup_section(setup, "sample_weight"),
                              setup_section(setup, "exposure"),
                              json_object_get(validation, "group_column"),
                              json_object_get(validation, "time_column")};
    json_t *named = json_object();
    mark_names(named, setup_section(setup, "ignore"), false);
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        mark_names(named, wanted[i], true);
    return named;
}

static bool is_wanted(const Setup *setup, const json_t *named, const char *name) {
    return json_object_get(named, name) ? json_flag_at(named, name) : !setup_section(setup, "features");
}

/* All that a model must know of a column before it reads a row. */
static const char *describe_column(Setup *setup, const Column *column) {
    if (column->type != COLUMN_TENSOR) return column_type_name(column->type);
    const char *elements = !column->elements ? "sparse" : column->element == ELEMENT_UINT8 ? "byte" : "numeric";
    return arena_format(&setup->arena, "%s tensor of the shape %s", elements, shape_text(column->shape).text);
}

static bool check_columns(Setup *setup, const Setup *party) {
    const Dataset *first = setup->parties[0].table.dataset, *own = party->table.dataset;
    json_auto_t *named = named_columns(setup);
    Pointer pointer = party_pointer(party - setup->parties);
    for (const Column *column = first->columns; column < first->columns + first->column_count; column++) {
        if (!is_wanted(setup, named, column->name)) continue;
        const Column *match = party_column(party, column);
        if (!match)
            return mistake_add(setup->mistakes, pointer.text, "lacks the first party's column \"%.200s\"",
                               column->name);
        if (!text_equals(describe_column(setup, match), describe_column(setup, column)))
            return mistake_add(setup->mistakes, pointer.text,
                               "its \"%.200s\" is a %s, and the first party's is a %s; upload them alike (types= sets "
                               "a column's type), or ignore it",
                               column->name, describe_column(setup, match), describe_column(setup, column));
    }
    for (const Column *column = own->columns; column < own->columns + own->column_count; column++)
        if (is_wanted(setup, named, column->name) && !dataset_column(first, column->name))
            return mistake_add(
                setup->mistakes, pointer.text,
                "has a column \"%.200s\" that the first party lacks; list the shared ones in \"features\"",
                column->name);
    return true;
}

static bool open_party(Setup *setup, const json_t *ids, size_t index, const json_t *schema) {
    Setup *party = &setup->parties[index];
    Pointer pointer = party_pointer(party - setup->parties);
    const json_t *id = json_array_get(ids, index);
    for (size_t earlier = 0; earlier < index; earlier++)
        if (json_equal(id, json_array_get(ids, earlier)))
            return mistake_add(setup->mistakes, pointer.text, "is listed twice");
    return setup_open_table(setup, &party->table, json_string_value(id), schema, pointer.text) &&
           setup->parties[0].table.dataset && check_columns(setup, party);
}

/* The job checks the list against the largest party, which need not have all that the others do. */
static void drop_others_ignored_columns(Setup *setup) {
    json_t *ignored = setup_section(setup, "ignore");
    for (size_t i = json_array_size(ignored); i-- > 0;) {
        const char *name = json_string_value(json_array_get(ignored, i));
        bool is_anywhere = false;
        for (int k = 0; k < setup->party_count; k++)
            is_anywhere |= dataset_column(setup->parties[k].table.dataset, name) != NULL;
        if (is_anywhere && !dataset_column(setup->parties[setup->largest_party].table.dataset, name))
            json_array_remove(ignored, i);
    }
}

/* Known before the labels are read. */
static int64_t rows_with_target(const Setup *setup, int party) {
    const json_t *target = setup_section(setup, "target");
    const char *name = json_string_value(json_is_array(target) ? json_array_get(target, 0) : target);
    const Dataset *dataset = setup->parties[party].table.dataset;
    const Column *column = name ? dataset_column(dataset, name) : NULL;
    return dataset->rows - (column ? column->missing : 0);
}

const char *parties_open(Setup *setup, const json_t *schema) {
    const json_t *ids = json_object_get(setup_section(setup, "federated"), "parties");
    if (!ids || mistakes_under(setup->mistakes, "/federated/parties")) return NULL;
    setup->party_count = (int)json_array_size(ids);
    setup->parties = memory_alloc(json_array_size(ids), sizeof *setup->parties);
    bool are_right = true;
    for (size_t i = 0; i < json_array_size(ids); i++)
        are_right &= open_party(setup, ids, i, schema);
    if (!are_right) return NULL;
    for (int i = 1; i < setup->party_count; i++)
        if (rows_with_target(setup, i) > rows_with_target(setup, setup->largest_party)) setup->largest_party = i;
    drop_others_ignored_columns(setup);
    return json_string_value(json_array_get(ids, (size_t)setup->largest_party));
}

bool parties_have_features(Setup *setup) {
    bool have_all = true;
    for (int i = 1; i < setup->party_count; i++)
        have_all &= check_columns(setup, &setup->parties[i]);
    return have_all;
}

int64_t parties_training_rows(const Setup *setup) {
    int64_t rows = 0;
    for (const Setup *party = first_party(setup); party; party = next_party(setup, party))
        rows += party->training_rows.count;
    return rows;
}

int64_t parties_most_training_rows(const Setup *setup) {
    int64_t most = 0;
    for (const Setup *party = first_party(setup); party; party = next_party(setup, party))
        most = size_max(most, party->training_rows.count);
    return most;
}

bool parties_validate_one_class(Setup *setup) {
    if (!setup->parties || setup->other_table.dataset) return setup_validates_one_class(setup);
    for (Setup *party = setup->parties; party < setup->parties + setup->party_count; party++)
        if (party->validation_rows.count > 0 && !setup_validates_one_class(party)) return false;
    return true;
}

json_t *parties_classes(const Setup *setup, const Column *column, int64_t most) {
    json_auto_t *label_by_text = json_object();
    for (const Setup *party = first_party(setup); party; party = next_party(setup, party)) {
        json_auto_t *own = classes_of_column(party->table.dataset, party_column(party, column), most);
        if (!own || !setup->parties) return json_incref(own);
        NumberText room;
        for (size_t i = 0; i < json_array_size(own); i++)
            json_object_set(label_by_text, class_text(json_array_get(own, i), &room), json_array_get(own, i));
    }
    return (int64_t)json_object_size(label_by_text) <= most ? classes_sort(label_by_text) : NULL;
}

const Fitting *parties_fitting(Setup *setup, Fitting own) {
    Fitting *fittings = arena_alloc(&setup->arena, (size_t)setup->party_count, sizeof *fittings);
    for (int i = 0; i < setup->party_count; i++) {
        fittings[i] = own;
        fittings[i].column = party_column(&setup->parties[i], own.column);
        fittings[i].rows = setup->parties[i].training_rows;
        fittings[i].next = i + 1 < setup->party_count ? &fittings[i + 1] : NULL;
    }
    return fittings;
}

/* Gives a party all that the job has settled so far. It keeps its rows, and notes its own mistakes and warnings. */
static void brief(const Setup *setup, Setup *party) {
    Setup own = *party;
    *party = *setup;
    party->table = own.table;
    party->other_table = (Table){0};
    party->validation_table = &party->table;
    party->usable_rows = own.usable_rows;
    party->training_rows = own.training_rows;
    party->validation_rows = own.validation_rows;
    party->parts = own.parts;
    party->row_lists = own.row_lists;
    party->arena = own.arena;
    party->predictor = NULL;
    party->parties = NULL;
    party->party_count = 0;
    party->mistakes = json_array();
    party->warnings = json_array();
    /* The recipe writes its defaults into these. */
    static const char *const OWN[] = {"optimizer", "schedule", "regularization", "training"};
    json_decref(own.spec);
    party->spec = json_copy(setup->spec);
    for (size_t i = 0; i < COUNT_OF(OWN); i++)
        json_object_set_new(party->spec, OWN[i], json_deep_copy(setup_section(setup, OWN[i])));
}

static void remove_equal(json_t *list, const json_t *item) {
    for (size_t i = json_array_size(list); i-- > 0;)
        if (json_equal(json_array_get(list, i), item)) json_array_remove(list, i);
}

/* Makes the party's notes the job's. What the job has noted of the largest party's rows gets that party's number. */
static bool debrief(Setup *setup, Setup *party) {
    json_t *note;
    size_t index;
    json_array_foreach (party->warnings, index, note) {
        remove_equal(setup->warnings, note);
        warning_add(setup->warnings, json_text_at(note, "code"), "party %d: %s", (int)(party - setup->parties) + 1,
                    json_text_at(note, "detail"));
    }
    json_array_foreach (party->mistakes, index, note)
        mistake_add(setup->mistakes, party_pointer(party - setup->parties).text, "%s: %s",
                    json_text_at(note, "pointer"), json_text_at(note, "detail"));
    bool is_right = json_array_size(party->mistakes) == 0 && !error_is_set(setup->error);
    json_decrefp(&party->warnings);
    json_decrefp(&party->mistakes);
    return is_right;
}

static bool read_labels(Setup *party) {
    Error error = {0};
    return setup_read_labels(party, &party->table, &error) || setup_blame(party, "/target", &error);
}

bool parties_split_rows(Setup *setup) {
    bool are_right = true;
    for (int i = 0; i < setup->party_count; i++) {
        Setup *party = &setup->parties[i];
        brief(setup, party);
        if (read_labels(party) && setup_split_rows(party))
            labels_report_unusable(&party->table.labels, "", party->warnings);
        are_right &= debrief(setup, party);
    }
    return are_right;
}

static void count_steps(Setup *party) {
    party->epochs *= json_integer_at(setup_section(party, "federated"), "local_epochs");
    party->batch_rows = size_min(party->batch_rows, party->training_rows.count);
    party->steps_per_epoch = size_divide_up(party->training_rows.count, party->batch_rows);
}

static int64_t total_steps(const Setup *party) {
    return size_min((int64_t)MOST_STEPS, size_multiply(party->epochs, party->steps_per_epoch));
}

/* By now a regression's target has its scale, so the labels are read again. It is the job that decides when to end,
 * and that warns of what all the recipes share. */
static void complete(const Setup *setup, Setup *party) {
    read_labels(party);
    setup_check_ids(party);
    json_object_del(setup_section(party, "training"), "early_stopping");
    json_object_del(setup_section(party, "training"), "converge");
    party->predictor =
        predictor_plan(&party->design, NO_LAYER, size_max(1, party->validation_rows.count), party->lanes);
    party->recipe = recipe_read(party->spec, &party->design.variables, total_steps(party), &party->arena,
                                party->mistakes, party->warnings);
    for (size_t i = 0; i < json_array_size(setup->warnings); i++)
        remove_equal(party->warnings, json_array_get(setup->warnings, i));
}

Recipe parties_prepare(Setup *setup) {
    int64_t local_epochs = json_integer_at(setup_section(setup, "federated"), "local_epochs"), steps = 0, rows = 0;
    for (Setup *party = setup->parties; party < setup->parties + setup->party_count; party++) {
        brief(setup, party);
        count_steps(party);
        steps += local_epochs * party->steps_per_epoch;
        rows += local_epochs * party->training_rows.count;
    }
    setup->steps_per_epoch = steps;
    setup->epoch_rows = rows;
    if ((double)setup->epochs * (double)steps > MOST_STEPS)
        mistake_add(setup->mistakes, "/federated/local_epochs", "would make more than %g steps", MOST_STEPS);
    Recipe recipe = recipe_read_open_ended(setup->spec, &setup->design.variables,
                                           total_steps(&setup->parties[setup->largest_party]), &setup->arena,
                                           setup->mistakes, setup->warnings);
    bool is_job_right = json_array_size(setup->mistakes) == 0;
    for (Setup *party = setup->parties; party < setup->parties + setup->party_count; party++) {
        if (is_job_right) complete(setup, party);
        debrief(setup, party);
    }
    return recipe;
}

void parties_close(Setup *setup) {
    for (int i = 0; i < setup->party_count; i++) {
        Setup *party = &setup->parties[i];
        predictor_free(party->predictor);
        mapping_close(&party->row_lists);
        labels_close(&party->table.labels);
        dataset_close(party->table.dataset);
        json_decref(party->spec);
        arena_free(&party->arena);
    }
    free(setup->parties);
}
