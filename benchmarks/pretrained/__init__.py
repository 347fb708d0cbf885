"""What `seqlens explain` and `seqlens align` achieve on published models."""
