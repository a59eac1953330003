/* The readers. Each adds columns to the import from the bytes of one file. */
#pragma once

#include "engine/data/blob.h"
#include "engine/data/import.h"

/* Finds the format, from the option or else from the content, and reads it. `depth` counts the wrappers around it. */
bool formats_read(Import *import, Blob *blob, int depth);

bool gzip_read(Import *import, Blob *blob, int depth);
/* A zip or tar: a workbook, an .npz, folders of pictures, or a wrapper around one file. */
bool archive_read(Import *import, Blob *blob, int depth);
bool xlsx_read(Import *import, Blob *archive);
bool pictures_read_archive(Import *import, Blob *archive);
bool pictures_read_one(Import *import, Blob *blob);
bool npy_read(Import *import, Blob *blob);
bool idx_matches(Span bytes);
bool idx_read(Import *import, Blob *blob);

/* These get UTF-8: `text` is the part of the blob to read. */
bool delimited_read(Import *import, Blob *blob, Span text);
bool json_file_matches(Span text);
bool json_file_read(Import *import, Blob *blob, Span text);
bool libsvm_matches(Span text);
bool libsvm_read(Import *import, Blob *blob, Span text);

/* The rows of a request: JSON text that is known to be well-formed. */
bool json_rows_read(Import *import, Span rows);
