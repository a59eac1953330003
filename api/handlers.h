/* The handlers that the route table names, by the file that has them. */
#pragma once

#include "api/routes.h"
#include "store/datasets.h"

/* datasets.c */
Handler handle_create_dataset, handle_list_datasets, handle_get_dataset, handle_delete_dataset;
/* rows.c */
Handler handle_get_rows;
/* submissions.c */
Handler handle_submit_job, handle_validate_job, handle_submit_sweep;
/* jobs.c */
Handler handle_list_jobs, handle_get_job, handle_cancel_job, handle_stop_job, handle_delete_job, handle_get_metrics,
    handle_get_summary;
/* reviews.c */
Handler handle_review;
/* sweeps.c */
Handler handle_list_sweeps, handle_get_sweep, handle_cancel_sweep, handle_delete_sweep;
/* progress.c */
Handler handle_stream_progress;
/* models.c */
Handler handle_upload_model, handle_list_models, handle_get_model, handle_publish_model, handle_delete_model,
    handle_get_name_history, handle_get_variables, handle_get_safetensors, handle_get_onnx;
/* predictions.c */
Handler handle_inference, handle_get_forecast;
/* tokens.c */
Handler handle_create_token, handle_list_tokens, handle_revoke_token;
/* shares.c */
Handler handle_create_share, handle_list_shares, handle_get_share, handle_pin_peers, handle_revoke_share;
Handler handle_get_offer, handle_party_message, handle_end_session;
/* {ShareRequest, PeersRequest}, for the OpenAPI document. */
json_t *shares_request_schemas(void);
/* system.c */
Handler handle_get_page, handle_get_health, handle_get_system, handle_get_prometheus, handle_get_openapi;

/* These reply with the job or sweep that `resource_id` names, once it has ended or ?wait= is up. */
Handler jobs_reply, sweeps_reply;
/* Replies with `found`, a job or a sweep, or else waits and then runs `look_again`. It takes `found`, which is NULL
 * after an error. */
void reply_once_ended(Request *request, json_t *found, Handler *look_again);

/* Sets `resource_id` to the model that the URL names, and checks If-Match against it. */
bool models_resolve_url(Request *request);

/* {sources, options}, for a task that reads the request's files. Of a form, it takes the parts that are not named in
 * `skipped`, which is NULL or a list that ends with NULL. */
json_t *datasets_describe_upload(Request *request, const char *const *skipped);
/* Parses those files in a child process. The caller frees the description, which `dataset` borrows. */
json_t *datasets_parse_upload(Request *request, const char *const *skipped, NewDataset *dataset);
