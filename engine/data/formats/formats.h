/* The readers. Each NAME_read() adds the columns of one file to the import, and returns false after an error. Each
 * NAME_matches() tells from its first bytes whether a file is in that format. */
#pragma once

#include "engine/data/blob.h"
#include "engine/data/import.h"

/* Finds the format, from the option or else from the content, and reads it. `depth` counts the gzip streams and
 * archives around it. */
bool formats_read(Import *import, Blob *blob, int depth);

bool gzip_matches(Span bytes);
/* Close `inflated` in any case. */
bool gzip_inflate(Import *import, Blob *blob, Blob *inflated);
bool gzip_read(Import *import, Blob *blob, int depth);
/* A zip or tar: a workbook, an .npz, folders of pictures, or a wrapper around one file. */
bool archive_read(Import *import, Blob *blob, int depth);
bool archive_matches(Span bytes);
bool xlsx_read(Import *import, Blob *archive);
bool xls_read(Import *import, Blob *blob);
bool pictures_read_archive(Import *import, Blob *archive);
bool pictures_read_one(Import *import, Blob *blob);
bool npy_read(Import *import, Blob *blob);
/* Parquet, and Arrow's IPC files and streams. */
bool arrow_matches(Span bytes);
bool arrow_read(Import *import, Blob *blob);
bool idx_matches(Span bytes);
bool idx_read(Import *import, Blob *blob);

/* The readers of text. `text` is the part of the blob to read, and is UTF-8. */
bool delimited_read(Import *import, Blob *blob, Span text);
bool json_file_matches(Span text);
bool json_file_read(Import *import, Blob *blob, Span text);
bool libsvm_matches(Span text);
bool libsvm_read(Import *import, Blob *blob, Span text);

/* The rows of a request: JSON text that is known to be well-formed. */
bool json_request_rows_read(Import *import, Span rows);
