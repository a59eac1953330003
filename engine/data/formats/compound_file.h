/* The container of Office's files before 2007, through libgsf. It holds streams, as a folder holds files. */
#pragma once

#include "engine/data/blob.h"
#include "engine/data/import.h"

/* Copies out the stream of an Excel workbook, and refuses any other kind of document. */
bool compound_file_extract_workbook(Import *import, Span file, Blob *stream);
