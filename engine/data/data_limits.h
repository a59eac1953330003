/* The limits on a dataset. Each is far above real use; docs/data.md and dataset_describe_limits() state them. */
#pragma once

#include <stdint.h>

#define DATA_MAX_ROWS INT64_C(2000000000)
#define DATA_MAX_COLUMNS 50000
#define DATA_MAX_NAME_BYTES 1000
#define DATA_MAX_CELL_BYTES (INT64_C(4) << 20)
#define DATA_MAX_ROW_BYTES (INT64_C(32) << 20)
#define DATA_MAX_ROW_ELEMENTS (INT64_C(1) << 27)
#define DATA_MAX_LEVELS 10000000
#define DATA_MAX_PICTURE_PIXELS INT64_C(100000000)
#define DATA_MAX_PICTURE_SIDE 2048     /* after resizing */
#define DATA_MAX_MERGED_RANGES 4000000 /* in a sheet */
#define DATA_MAX_NESTING 3             /* of gzip and archives */

/* How a column's labels were written is recorded up to these. Beyond them, its models cannot be written as ONNX. */
#define DATA_MAX_SPELLING_BYTES (INT64_C(256) << 10)
#define DATA_MAX_PADDINGS 256

/* A picture that must be decoded whole may take this memory plus DATA_MAX_UNPACKED_RATIO times its bytes. */
#define DATA_FREE_PICTURE_BYTES (INT64_C(64) << 20)

/* The columns of a prediction that runs in the server, with no scratch folder. */
#define DATA_MAX_IN_MEMORY_BYTES (INT64_C(32) << 20)

/* What is unpacked, and what is stored, may each be DATA_FREE_BYTES plus so many times the upload, up to the maximum.
 * The ratios are what refuses a small bomb quickly. */
#define DATA_FREE_BYTES (INT64_C(256) << 20)
#define DATA_MAX_UNPACKED_RATIO 200
#define DATA_MAX_STORED_RATIO 2000
/* The same for a table's columns, over the unpacked file. Only a table whose cells are nearly all absent passes it. */
#define DATA_MAX_TABLE_RATIO 64
#define DATA_MAX_UNPACKED_BYTES (INT64_C(64) << 30)
#define DATA_MAX_STORED_BYTES (INT64_C(256) << 30)
