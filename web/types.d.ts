// Types that the modules share. Only tsc reads this file.

declare const Chart: any;

type Child = import('./core/dom.js').Tree | string | number | false | null | undefined | Child[];

// The parts of the service's replies that the page reads.

type Label = string | number | boolean;
type Scores = Record<string, number | null>;
type Spec = Record<string, any>;
type Row = Record<string, unknown>;
type JobState = 'queued' | 'running' | 'succeeded' | 'failed' | 'cancelled';
type Statistic = 'weight_norm' | 'gradient_norm' | 'update_ratio' | 'zero_share' | 'dead_share' | 'time_share';

interface Page<Item> { data: Item[]; next: string | null }
interface Warning { code: string; detail: string }
interface Mistake { pointer: string; detail: string }
interface Importance { column: string; importance: number | null }
interface Input { column: string; level: Label | null; lag?: number }
interface Coefficient extends Input { values: (number | null)[]; removed: boolean }
interface Lengthscale extends Input { lengthscale: number }
interface Sequence {
  time: string;
  group?: string;
  window: number;
  horizon: number;
  step?: string;
  seasons?: number[];
  known?: string[];
}
interface Round { candidate?: string; fold?: number; refit?: boolean }
interface Fold { fold: number; rows: number; epochs: number; best_epoch: number | null; validation: Scores }
interface Publication {
  name: string;
  version: number | null;
  score: number | null;
  previous_score: number | null;
  detail?: string;
}
interface Step extends Round { step: number; loss: number | null; learning_rate: number | null }
interface Party { dataset: string; rows: number; train: Scores; validation: Scores | null }
interface Epoch extends Round {
  epoch: number;
  step: number;
  train: Scores;
  validation?: Scores | null;
  parties?: Party[];
}
interface Metrics { epochs: Epoch[]; steps: Step[] }
interface Validation { spec: Spec; summary: Summary; memory_bytes: number; warnings: Warning[] }
interface System { version: string; jobs: Record<JobState, number> }

interface Allocation { id: string | null; state: string; reason: string | null; nodes: string | null }

/** What a job and a sweep both have. */
interface Work {
  id: string;
  name: string | null;
  state: JobState;
  error: Warning | null;
  warnings: Warning[];
  created_at: string;
  started_at: string | null;
  finished_at: string | null;
}

interface ListedJob extends Work {
  tags: string[];
  progress: Round & {
    fraction: number;
    epoch: number;
    epochs: number;
    step: number;
    samples_per_second: number | null;
    eta_seconds: number | null;
    loss: number | null;
    parties?: { url: string; state: string; detail?: string }[];
  };
  queue_position: number | null;
  attempts: number;
  device: string;
  dataset: string | null;
  model: string | null;
  result: {
    stop_reason: string;
    epochs: number;
    best_epoch: number | null;
    train: Scores;
    validation: Scores | null;
    standard_error?: Scores | null;
    uncorrected?: Scores;
    copies_kept_together?: boolean;
    held_out_predictions?: number;
    baseline: Scores | null;
    importance?: Importance[];
    parties?: Party[];
    shared_rows?: number;
    members?: { candidate: string | null; type: string; weight: number }[];
    candidate?: string;
    candidates?: { name: string; loss: number | null }[];
    folds?: Fold[];
    refit?: { rows: number; epochs: number };
    publish?: Publication;
  } | null;
  sweep: string | null;
  allocations: Allocation[];
}

interface Job extends ListedJob { spec: Spec }

interface Trial {
  job: string;
  parameters: Record<string, unknown>;
  state: JobState;
  score: number | null;
  epochs: number;
  is_dropped: boolean;
}

interface ListedSweep extends Work {
  method: string;
  metric: string;
  halving: { factor: number; min_epochs: number } | null;
  round_epochs: number | null;
  parameters: Record<string, unknown>;
  trial_counts: Record<JobState, number>;
  best: string | null;
  best_score: number | null;
}

interface Sweep extends ListedSweep { trials: Trial[] }

interface Variable {
  name: string;
  shape: number[];
  trainable: boolean;
  source: string;
  lr_multiplier: number | null;
  weight_decay: { l1: number; l2: number } | null;
}

interface Layer {
  name: string;
  type: string;
  class_name: string;
  output_shape: (number | null)[] | 'multiple';
  params: number;
  connected_to: string[];
  statistics: ({ epoch: number; problems: string[] } & Record<Statistic, number | null>) | null;
  variables: Variable[];
}

interface TreeUse { gain: number; splits: number }

interface TreesSummary {
  count: number;
  input_count: number;
  columns: ({ column: string } & TreeUse)[];
  inputs: ({ name: string } & TreeUse)[];
}

interface Summary {
  layers: Layer[];
  inputs: { name: string; shape: (number | null)[] }[];
  total_params: number;
  trainable_params: number;
  non_trainable_params: number;
  baseline?: Scores | null;
  coefficients?: Coefficient[];
  lengthscales?: Lengthscale[];
  trees?: TreesSummary;
  folds?: number;
  intercept?: (number | null)[] | number | null;
  validation?: {
    classes?: Label[];
    confusion_matrix?: number[][];
    by_label?: LabelScores[];
    sample?: [number | null, number | null][];
  } | null;
}

interface LabelScores { label: Label; rows: number; precision: number | null; recall: number | null; f1: number | null }

interface Column {
  name: string;
  type: 'number' | 'category' | 'text' | 'datetime' | 'tensor';
  shape: number[];
  levels?: Label[] | null;
}

interface DatasetColumn extends Column {
  missing: number;
  minimum?: number | string | null;
  maximum?: number | string | null;
  distinct?: number | null;
  top?: { value: Label }[];
}

interface Dataset {
  id: string;
  name: string | null;
  format: string;
  rows: number;
  bytes: number;
  columns: DatasetColumn[];
  warnings: Warning[];
  created_at: string;
}

interface Version { name: string; version: number; model: string; is_current: boolean; created_at: string }

interface NameEvent {
  action: 'publish' | 'rollback' | 'unpublish';
  version: number | null;
  previous_version: number | null;
  created_at: string | null;
}

interface Share {
  id: string;
  name: string | null;
  dataset: string;
  state: string;
  token?: string;
  fingerprint: string;
  modes: string[];
  aggregations: string[];
  columns: string[] | null;
  key: string | null;
  first_key?: string;
  peers: string[] | null;
  max_jobs: number;
  max_epochs: number;
  expires_at: string | null;
  log: { job: string; client: string; subject: string; messages: number; bytes: number; last_at: string }[];
}
interface Token { id: string; name: string; scopes: string[]; created_at: string }

interface Model {
  id: string;
  name: string | null;
  version: number | null;
  names: string[];
  versions: Version[];
  job: string | null;
  bytes: number;
  created_at: string;
  can_predict: boolean;
  type: string;
  task: string;
  target: string | string[];
  classes: Label[] | null;
  total_params: number;
  embedding_width?: number;
  threshold?: number;
  positive_class?: Label;
  max_coverage?: number;
  key?: string;
  columns: Column[];
  sequence?: Sequence;
}

interface Explanation {
  label?: Label;
  base: number | null;
  contributions: Record<string, number | null>;
  words?: Record<string, { word: string; effect: number | null }[]>;
}

interface Prediction {
  group?: Label;
  after?: string | number;
  label?: Label;
  labels?: Label[];
  explanation?: Explanation;
  explanations?: Explanation[];
  probabilities?: Record<string, number>;
  value?: number | null;
  values?: (number | null)[];
  output?: (number | null)[];
  interval?: [number, number];
  intervals?: [number, number][];
  times?: (string | number)[];
  history?: { times: (string | number)[]; values: (Label | null)[] };
}

interface HeldOutPrediction extends Prediction { row: number; actual: unknown }
interface Confusion { actual: Label; label: Label; rows: number; share: number }
interface Misses { confusions: Confusion[]; worst: HeldOutPrediction[] }
interface RocPoint { threshold: number; false_positive_rate: number; true_positive_rate: number }

interface ThresholdPoint {
  threshold: number;
  precision: number;
  recall: number;
  true_positives: number;
  false_positives: number;
}

interface Curves {
  class: Label | null;
  threshold: number | null;
  positives: number;
  negatives: number;
  roc: RocPoint[];
  precision_recall: ThresholdPoint[];
  calibration: { probability: number; observed: number }[];
}

interface Predictions { classes?: Label[] | null; total?: number; predictions: Prediction[]; warnings: Warning[] }
