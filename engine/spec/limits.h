/* The limits on a spec. Each is far above real use, and is checked before any work that grows with it. */
#pragma once

#define MOST_LAYERS 5000
#define MOST_LAYER_INPUTS 1000
#define MOST_CONNECTIONS 20000   /* the inputs that all the layers list */
#define MOST_OPS 100000          /* in a network's forward pass; most layers make one or two */
#define MOST_CONSTANTS (1 << 22) /* the numbers that its layers fix, such as a normalization's means */
#define MOST_LISTED_CHANNELS 4096
#define MOST_MOVED_CHANNELS 32
#define MOST_UNITS (1 << 24)
#define MOST_ROW_ELEMENTS (1 << 30) /* in one row of a layer's output */
#define MOST_PARAMETERS 2e10
#define MOST_WINDOW 4096
#define MOST_SEASONS 3
#define MOST_SEASON_STEPS 20160 /* two weeks of minutes */
#define MOST_KNOWN_COLUMNS 64
#define MOST_EVALUATED_ORIGINS 10000 /* more are sampled, since smoothing is fitted anew at each */
#define MOST_CLASSES 100000
#define MOST_LABELS 10000 /* of a multilabel task */
#define MOST_LISTED_COLUMNS 100000
#define MOST_LISTED_NAMES 10000
#define MOST_NAME_BYTES 200
#define MOST_COLUMN_NAME_BYTES 65536
#define MOST_FOLDS 100
#define MOST_EPOCHS 10000000
#define MOST_STEPS 1e15
#define MOST_BATCH_ROWS 2147483647
#define MOST_THREADS 1024
#define MOST_RANKS 1024
#define MOST_PARTIES 100
#define MOST_LOCAL_EPOCHS 10000

/* Bounds for the rows of field tables. */
#define SHORT_NAME BETWEEN(1, MOST_NAME_BYTES)
#define COLUMN_NAME BETWEEN(1, MOST_COLUMN_NAME_BYTES)
