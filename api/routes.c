#include "api/handlers.h"
#include "api/limits.h"
#include "engine/base/memory.h"
#include "engine/model.h"

#define CHOICES(...)                   \
    .choices = (const char *const[]) { \
        __VA_ARGS__, NULL              \
    }
#define LARGEST_INTEGER 9007199254740991.0

/* Whoever may start a job may follow it by its id, as the reply to the submission shows it anyway. That leaves out
 * its summary, which has values of rows. */
#define READ_OR_TRAIN (SCOPE_READ | SCOPE_TRAIN)
#define ETAG HEADER_BIT(HEADER_ETAG)
#define DOWNLOAD (ETAG | HEADER_BIT(HEADER_CONTENT_DISPOSITION))

// clang-format off
static const Parameter PAGE[] = {
    {"limit", "How many items, at most.", PARAMETER_INTEGER, "100", .minimum = 1, .maximum = LIMIT_PAGE_ITEMS},
    {"after", .description = "The `next` of the page before."},
    {0}};

static const Parameter WAIT[] = {
    {"wait", "Answer when it has ended, or after so many seconds.", PARAMETER_NUMBER, "0",
     .maximum = LIMIT_WAIT_SECONDS},
    {0}};

const Parameter READER_PARAMETERS[] = {
    {"format", .description = "The file's format, such as `csv`, `parquet` or `arrow`, if its content would mislead."},
    {"delimiter", .description = "What separates cells."},
    {"quoting", .description = "What quotes a cell: `double`, `single` or `none`."},
    {"skip", .description = "The number of lines above the table."},
    {"all_rows", .description = "`true` keeps the rows that look like totals or notes."},
    {"date_order", .description = "`day_first`, `month_first` or `year_first`."},
    {"member", .description = "What to read of an archive, an .npz or a JSON object."},
    {"decimal", .description = "The decimal mark."},
    {"header", .description = "Whether the first row names the columns: `true` or `false`."},
    {"encoding", .description = "The text's encoding."},
    {"missing", .description = "The spellings of a missing value, between commas."},
    {"sheet", .description = "The sheet of a workbook."},
    {"image_size", .description = "The height and width to which pictures are resized: `H,W`."},
    {"types", .description = "Types for columns: `zip:category,age:number`."},
    {0}};

static const Parameter DATASET_NAME[] = {
    {"name", .description = "A name for people; by default the file's, if it came in a form."},
    {0}};

static const Parameter ROW_RANGE[] = {
    {"offset", "How many rows to skip.", PARAMETER_INTEGER, "0", .maximum = LARGEST_INTEGER},
    {"limit", "How many rows, at most.", PARAMETER_INTEGER, "100", .maximum = LIMIT_PAGE_ITEMS},
    {0}};

static const Parameter JOB_FILTER[] = {
    {"state", "Only jobs in this state.", CHOICES("queued", "running", "succeeded", "failed", "cancelled")},
    {"name", .description = "Only jobs with this name."},
    {"tag", .description = "Only jobs with this tag."},
    {"q", .description = "Only jobs whose name or id contains this, in upper or lower case."},
    {"spec", "`false` leaves out each job's `spec`.", PARAMETER_FLAG, .default_text = "true"},
    {0}};

static const Parameter SWEEP_DETAIL[] = {
    {"trials", "`false` leaves out each sweep's `trials`.", PARAMETER_FLAG, .default_text = "true"},
    {0}};

static const Parameter THINNING[] = {
    {"points", "How many steps, at most, evenly spread.", PARAMETER_INTEGER, "1000", .maximum = LIMIT_POINTS},
    {"epoch_points", "The same for epochs.", PARAMETER_INTEGER, "100000", .maximum = LIMIT_POINTS},
    {0}};

static const Parameter SUMMARY_FORMAT[] = {
    {"format", "By default it follows the `Accept` header.", CHOICES("json", "text")},
    {"line_length", .description = "The width of the text table."},
    {"positions", .description = "Where its columns end, as fractions or characters: `0.45,0.85,1`."},
    {0}};

static const Parameter MODEL_FILTER[] = {
    {"published", "`true` gives only the models that a name points at.", PARAMETER_FLAG, .default_text = "false"},
    {0}};

static const Parameter PREDICTION[] = {
    {"keep", .description = "Columns to copy into each prediction's `kept`, between commas."},
    {"layer", .description = "Gives this layer's output instead. It needs the scope `read` too."},
    {"top", "Only so many of the likeliest classes are in `probabilities`; 0 leaves it out.", PARAMETER_INTEGER,
     .maximum = LARGEST_INTEGER},
    {"coverage", "Adds an interval that holds the true value in this share of the rows.", PARAMETER_NUMBER,
     .minimum = LEAST_COVERAGE, .maximum = MOST_COVERAGE},
    {"explain", "`true` adds what each column contributed.", PARAMETER_FLAG, .default_text = "false"},
    {"exact_text", "In CSV, `true` puts no `'` before texts that a spreadsheet would run as formulas.", PARAMETER_FLAG,
     .default_text = "false"},
    {"long", "In CSV, `true` gives a forecast a row for each series and time.", PARAMETER_FLAG,
     .default_text = "false"},
    {0}};

static const Parameter JOB_FORECAST[] = {
    {"keep", .description = "Columns to copy from each series' last row into `kept`, between commas."},
    {"coverage", "Adds intervals that hold this share of the true values.", PARAMETER_NUMBER,
     .minimum = LEAST_COVERAGE, .maximum = MOST_COVERAGE},
    {"exact_text", "In CSV, `true` puts no `'` before texts that a spreadsheet would run as formulas.", PARAMETER_FLAG,
     .default_text = "false"},
    {"long", "In CSV, `false` gives one row for each series, and not one for each of its times.", PARAMETER_FLAG,
     .default_text = "true"},
    {0}};

static const Parameter SERIES[] = {
    {"group", .description = "Forecasts only the series of this name."},
    {"q", .description = "Forecasts only the series whose name contains this, in upper or lower case."},
    {"offset", "How many series to skip.", PARAMETER_INTEGER, .maximum = LARGEST_INTEGER},
    {"limit", "How many series to forecast, at most.", PARAMETER_INTEGER, .minimum = 1, .maximum = LARGEST_INTEGER},
    {"history", "Adds so many of each series' latest values, in JSON.", PARAMETER_INTEGER, .maximum = LIMIT_POINTS},
    {0}};

static const Parameter HELD_OUT[] = {
    {"top", "Only so many of the likeliest classes are in `probabilities`; 0 leaves it out.", PARAMETER_INTEGER,
     .maximum = LARGEST_INTEGER},
    {"exact_text", "In CSV, `true` puts no `'` before texts that a spreadsheet would run as formulas.", PARAMETER_FLAG,
     .default_text = "false"},
    {0}};

static const Parameter CURVES[] = {
    {"class", .description = "The class or label that counts as positive, against all the others."},
    {"points", "About how many points the first two curves have.", PARAMETER_INTEGER, "200", .minimum = 1,
     .maximum = LIMIT_POINTS},
    {0}};

static const Parameter MISSES[] = {
    {"limit", "How many of each, at most.", PARAMETER_INTEGER, "20", .minimum = 1, .maximum = LIMIT_PAGE_ITEMS},
    {0}};

static const Parameter VALUES[] = {
    {"values", "`true` adds each variable's values.", PARAMETER_FLAG, .default_text = "false"},
    {0}};

static const Parameter OWN_VALUES[] = {
    {"values", "`false` leaves out its values.", PARAMETER_FLAG, .default_text = "true"},
    {0}};

static const Parameter LAYOUT[] = {
    {"layout", "Only a `keras` file holds the whole model.", .default_text = "keras",
     CHOICES("keras", "torch", "theano")},
    {0}};

static const Parameter PARTY_MESSAGE[] = {
    {"message", .description = "The coordinator's name for the message. With no body, it asks for that one's reply."},
    {"is_answered", "`true` only keeps the session alive.", PARAMETER_FLAG, .default_text = "false"},
    {0}};

const Route ROUTES[] = {
    {"POST", "/v1/datasets", "create_dataset", "Upload a data file", SCOPE_TRAIN,
     handle_create_dataset, WORK_UPLOAD, {DATASET_NAME, READER_PARAMETERS}, BODY_FILE | BODY_FORM,
     .form_schema = "DataForm", .status = 201, .reply_schema = "Dataset", .creates = true},
    {"GET", "/v1/datasets", "list_datasets", "List datasets", SCOPE_READ,
     handle_list_datasets, WORK_LIST, {PAGE}, .status = 200, .reply_schema = "DatasetList"},
    {"GET", "/v1/datasets/{id}", "get_dataset", "Describe a dataset", SCOPE_READ,
     handle_get_dataset, WORK_READ, .status = 200, .reply_schema = "Dataset"},
    {"DELETE", "/v1/datasets/{id}", "delete_dataset", "Delete a dataset", SCOPE_ADMIN,
     handle_delete_dataset, WORK_STORE, .status = 204},
    {"GET", "/v1/datasets/{id}/rows", "get_rows", "Read rows as they were understood", SCOPE_READ,
     handle_get_rows, WORK_STORE, {ROW_RANGE}, .status = 200, .reply_schema = "Rows"},

    {"POST", "/v1/jobs", "submit_job", "Submit a spec, or a file and its target", SCOPE_TRAIN,
     handle_submit_job, WORK_INLINE, {WAIT, READER_PARAMETERS}, BODY_JSON | BODY_FORM, "JobSpec", "JobForm",
     .status = 202, .reply_schema = "Job", .creates = true},
    {"GET", "/v1/jobs", "list_jobs", "List jobs", SCOPE_READ,
     handle_list_jobs, WORK_LIST, {PAGE, JOB_FILTER}, .status = 200, .reply_schema = "JobList"},
    {"POST", "/v1/jobs/validate", "validate_job", "Check and resolve a spec", SCOPE_TRAIN,
     handle_validate_job, WORK_CHECK, .body = BODY_JSON, "JobSpec", .status = 200, .reply_schema = "Validation"},
    {"GET", "/v1/jobs/{id}", "get_job", "Get a job, or wait for its end", READ_OR_TRAIN,
     handle_get_job, WORK_INLINE, {WAIT}, .status = 200, .reply_schema = "Job"},
    {"DELETE", "/v1/jobs/{id}", "delete_job", "Delete a job and its model", SCOPE_ADMIN,
     handle_delete_job, WORK_STORE, .status = 204},
    {"POST", "/v1/jobs/{id}/cancel", "cancel_job", "End a job and discard its work", SCOPE_TRAIN,
     handle_cancel_job, WORK_STORE, {WAIT}, .status = 200, .reply_schema = "Job"},
    {"POST", "/v1/jobs/{id}/stop", "stop_job", "End a job with the model so far", SCOPE_TRAIN,
     handle_stop_job, WORK_STORE, {WAIT}, .status = 200, .reply_schema = "Job"},
    {"GET", "/v1/jobs/{id}/metrics", "get_metrics", "Get a job's epochs and steps", READ_OR_TRAIN,
     handle_get_metrics, WORK_LIST, {THINNING}, .status = 200, .reply_schema = "History"},
    {"GET", "/v1/jobs/{id}/summary", "get_summary", "Get a job's layers", SCOPE_READ,
     handle_get_summary, WORK_READ, {SUMMARY_FORMAT}, .status = 200, .reply_schema = "Summary",
     .reply_type = "text/plain"},
    {"GET", "/v1/jobs/{id}/predictions", "list_held_out_predictions", "List a job's held-out predictions", SCOPE_READ,
     handle_review, WORK_STORE, {PAGE, HELD_OUT}, .status = 200, .reply_schema = "HeldOutPredictionList",
     .reply_type = "text/csv"},
    {"GET", "/v1/jobs/{id}/curves", "get_curves", "Get ROC, precision-recall and calibration curves", SCOPE_READ,
     handle_review, WORK_STORE, {CURVES}, .status = 200, .reply_schema = "Curves"},
    {"GET", "/v1/jobs/{id}/misses", "get_misses", "Get the worst confusions and rows", SCOPE_READ,
     handle_review, WORK_STORE, {MISSES}, .status = 200, .reply_schema = "Misses"},
    {"GET", "/v1/jobs/{id}/forecast", "get_forecast", "Forecast from the end of a job's own data", SCOPE_READ,
     handle_get_forecast, WORK_STORE, {JOB_FORECAST, SERIES}, .status = 200, .reply_schema = "Predictions",
     .reply_type = "text/csv", .reply_headers = HEADER_BIT(HEADER_MODEL) | HEADER_BIT(HEADER_WARNINGS)},
    {"GET", "/v1/jobs/{id}/progress", "stream_progress", "Follow a progress bar", READ_OR_TRAIN,
     handle_stream_progress, WORK_INLINE, .status = 200, .reply_type = "text/plain",
     .reply_headers = HEADER_BIT(HEADER_ACCEL_BUFFERING)},

    {"POST", "/v1/sweeps", "submit_sweep", "Search for a job's best settings", SCOPE_TRAIN,
     handle_submit_sweep, WORK_SWEEP, {WAIT}, BODY_JSON, "SweepSpec", .status = 202, .reply_schema = "Sweep",
     .creates = true},
    {"GET", "/v1/sweeps", "list_sweeps", "List sweeps", SCOPE_READ,
     handle_list_sweeps, WORK_LIST, {PAGE, SWEEP_DETAIL}, .status = 200, .reply_schema = "SweepList"},
    {"GET", "/v1/sweeps/{id}", "get_sweep", "Get a sweep, or wait for its end", READ_OR_TRAIN,
     handle_get_sweep, WORK_INLINE, {WAIT}, .status = 200, .reply_schema = "Sweep"},
    {"DELETE", "/v1/sweeps/{id}", "delete_sweep", "Delete a sweep and its trials", SCOPE_ADMIN,
     handle_delete_sweep, WORK_STORE, .status = 204},
    {"POST", "/v1/sweeps/{id}/cancel", "cancel_sweep", "End a sweep and its trials", SCOPE_TRAIN,
     handle_cancel_sweep, WORK_STORE, {WAIT}, .status = 200, .reply_schema = "Sweep"},

    {"POST", "/v1/models", "upload_model", "Upload a safetensors file, or a Hugging Face folder as a zip or tar", SCOPE_TRAIN,
     handle_upload_model, WORK_UPLOAD, .body = BODY_FILE | BODY_FORM, .form_schema = "DataForm",
     .status = 201, .reply_schema = "Model", .creates = true},
    {"GET", "/v1/models", "list_models", "List models", SCOPE_READ,
     handle_list_models, WORK_LIST, {PAGE, MODEL_FILTER}, .status = 200, .reply_schema = "ModelList"},
    {"GET", "/v1/models/{ref}", "get_model", "Describe a model and its versions", SCOPE_READ,
     handle_get_model, WORK_READ, .status = 200, .reply_schema = "Model", .reply_headers = ETAG},
    {"PUT", "/v1/models/{ref}", "publish_model", "Point a name at a model", SCOPE_TRAIN,
     handle_publish_model, WORK_STORE, .body = BODY_JSON, "Publication", .status = 200, .reply_schema = "Model",
     .reply_headers = ETAG},
    {"DELETE", "/v1/models/{ref}", "delete_model", "Delete a model, or a name", SCOPE_ADMIN,
     handle_delete_model, WORK_STORE, .status = 204},
    {"GET", "/v1/models/{ref}/history", "get_name_history", "List a name's publications and rollbacks", SCOPE_READ,
     handle_get_name_history, WORK_LIST, {PAGE}, .status = 200, .reply_schema = "NameHistory"},
    {"POST", "/v1/models/{ref}/predict", "predict", "Predict rows, a dataset or a file", SCOPE_PREDICT,
     handle_inference, WORK_INLINE, {PREDICTION, SERIES, READER_PARAMETERS}, BODY_JSON | BODY_FILE | BODY_FORM,
     "Inputs", "DataForm", .status = 200, .reply_schema = "Predictions", .reply_type = "text/csv",
     .reply_headers = HEADER_BIT(HEADER_MODEL) | HEADER_BIT(HEADER_WARNINGS)},
    {"POST", "/v1/models/{ref}/evaluate", "evaluate", "Score a model on known targets", SCOPE_PREDICT,
     handle_inference, WORK_INLINE, {READER_PARAMETERS}, BODY_JSON | BODY_FILE | BODY_FORM, "Inputs", "DataForm",
     .status = 200, .reply_schema = "Evaluation"},
    {"GET", "/v1/models/{ref}/variables", "list_variables", "List variables", SCOPE_READ,
     handle_get_variables, WORK_INLINE, {VALUES}, .status = 200, .reply_schema = "VariableList",
     .reply_headers = ETAG},
    {"GET", "/v1/models/{ref}/variables/{name*}", "get_variable", "Get one variable", SCOPE_READ,
     handle_get_variables, WORK_INLINE, {OWN_VALUES}, .status = 200, .reply_schema = "Variable",
     .reply_headers = ETAG},
    {"GET", "/v1/models/{ref}/model.safetensors", "get_safetensors", "Download a model", SCOPE_READ,
     handle_get_safetensors, WORK_INLINE, {LAYOUT}, .status = 200, .reply_type = "application/octet-stream",
     .reply_headers = DOWNLOAD},
    {"GET", "/v1/models/{ref}/model.onnx", "get_onnx", "Export a model as ONNX", SCOPE_READ,
     handle_get_onnx, WORK_INLINE, .status = 200, .reply_type = "application/octet-stream", .reply_headers = DOWNLOAD},

    {"POST", "/v1/tokens", "create_token", "Make a token, whose secret is shown only now", SCOPE_ADMIN,
     handle_create_token, WORK_STORE, .body = BODY_JSON, "TokenRequest", .status = 201, .reply_schema = "NewToken"},
    {"GET", "/v1/tokens", "list_tokens", "List tokens", SCOPE_ADMIN,
     handle_list_tokens, WORK_STORE, {PAGE}, .status = 200, .reply_schema = "TokenList"},
    {"DELETE", "/v1/tokens/{id}", "revoke_token", "Revoke a token", SCOPE_ADMIN,
     handle_revoke_token, WORK_STORE, .status = 204},

    {"POST", "/v1/shares", "create_share", "Let a coordinator train on a dataset", SCOPE_ADMIN,
     handle_create_share, WORK_STORE, .body = BODY_JSON, "ShareRequest", .status = 201, .reply_schema = "Share"},
    {"GET", "/v1/shares", "list_shares", "List shares", SCOPE_ADMIN,
     handle_list_shares, WORK_LIST, {PAGE}, .status = 200, .reply_schema = "ShareList"},
    {"GET", "/v1/shares/{id}", "get_share", "See who has used a share, and for what", SCOPE_ADMIN,
     handle_get_share, WORK_READ, .status = 200, .reply_schema = "Share"},
    {"DELETE", "/v1/shares/{id}", "revoke_share", "Revoke a share", SCOPE_ADMIN,
     handle_revoke_share, WORK_STORE, .status = 204},
    {"POST", "/v1/shares/{id}/peers", "pin_peers", "Pin the other parties of a share's jobs", SCOPE_ADMIN,
     handle_pin_peers, WORK_STORE, .body = BODY_JSON, "PeersRequest", .status = 200, .reply_schema = "Share"},

    {"GET", "/v1/party", "get_offer", "For a coordinator: see what its share offers", SCOPE_SHARE,
     handle_get_offer, WORK_STORE, .status = 200, .reply_schema = "Offer"},
    {"POST", "/v1/party/{job}/{session}", "send_message", "For a coordinator: get a reply, or nothing yet", SCOPE_SHARE,
     handle_party_message, WORK_PARTY, {PARTY_MESSAGE}, BODY_FILE, .status = 200,
     .reply_type = "application/octet-stream"},
    {"DELETE", "/v1/party/{job}/{session}", "end_session", "For a coordinator: end a session", SCOPE_SHARE,
     handle_end_session, WORK_PARTY, .status = 204},

    {"GET", "/v1/system", "get_system", "Get the version, devices, workers and limits", SCOPE_READ,
     handle_get_system, WORK_STORE, .status = 200, .reply_schema = "System"},
    {"GET", "/metrics", "get_prometheus", "Get metrics for Prometheus", SCOPE_READ,
     handle_get_prometheus, WORK_STORE, .status = 200, .reply_type = "text/plain"},
    {"GET", "/openapi.json", "get_openapi", "Get this document", ANY_SCOPE,
     handle_get_openapi, WORK_LIST, .status = 200, .reply_schema = "OpenApiDocument"},
    {"GET", "/healthz", "get_health", "See that the service is alive", ANY_SCOPE,
     handle_get_health, WORK_INLINE, .status = 200, .reply_schema = "Health", .is_open = true},
    {"GET", "/", "get_page", "Get the web page", ANY_SCOPE,
     handle_get_page, WORK_INLINE, .status = 200, .reply_type = "text/html", .is_open = true},
    {"GET", "/assets/{file*}", "get_asset", "Get a file of the web page", ANY_SCOPE,
     handle_get_page, WORK_INLINE, .status = 200, .reply_type = "*/*", .is_open = true},
};
// clang-format on

const int ROUTE_COUNT = COUNT_OF(ROUTES);

_Static_assert(COUNT_OF(ROUTES) <= MOST_ROUTES, "the metrics keep a row for each route");
