# The nearest model to the LSTM workload of workloads.py: Yoyodyne's has no input feeding, and reads both ways.
seed_everything: $seed

trainer:
  # The driver schedules the learning rate, ends the run and saves the model.
  max_epochs: 1000
  limit_val_batches: 0
  accelerator: cpu
  enable_progress_bar: false
  logger: false

checkpoint:
  save_top_k: 0

data:
  model_dir: "$folder/model"
  train: "$folder/train.tsv"
  val: "$folder/valid.tsv"
  source_sep: " "
  target_sep: " "
  max_target_length: 80
  batch_size: $batch_size

model:
  class_path: yoyodyne.models.SoftAttentionLSTMModel
  init_args:
    embedding_size: $embedding
    source_encoder:
      class_path: yoyodyne.models.modules.LSTMEncoder
      init_args: {embedding_size: $embedding, hidden_size: $half_hidden, layers: $layers, dropout: $dropout}
    decoder_hidden_size: $hidden
    decoder_layers: $layers
    decoder_dropout: $dropout
    label_smoothing: 0.0
    optimizer:
      class_path: torch.optim.Adam
      init_args: {lr: $learning_rate, betas: [$beta1, $beta2]}
