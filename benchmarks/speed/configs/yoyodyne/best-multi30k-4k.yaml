# Five minutes on Multi30k. Adapted from Eole's settings, without probes of its own.
seed_everything: $seed

trainer:
  # The driver schedules the learning rate, ends the run and saves the model.
  max_epochs: 1000
  limit_val_batches: 0
  accelerator: cpu
  enable_progress_bar: false
  logger: false
  gradient_clip_val: 1.0

checkpoint:
  save_top_k: 0

data:
  model_dir: "$folder/model"
  train: "$folder/train.tsv"
  val: "$folder/valid.tsv"
  source_sep: " "
  target_sep: " "
  max_target_length: 80
  batch_size: 32

model:
  class_path: yoyodyne.models.SoftAttentionLSTMModel
  init_args:
    embedding_size: 128
    source_encoder:
      class_path: yoyodyne.models.modules.LSTMEncoder
      init_args: {embedding_size: 128, hidden_size: 128, layers: 1, dropout: 0.1}
    decoder_hidden_size: 256
    decoder_layers: 1
    decoder_dropout: 0.1
    label_smoothing: 0.1
    optimizer:
      class_path: torch.optim.Adam
      init_args: {lr: 0.005, betas: [0.9, 0.98]}
