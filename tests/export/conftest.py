from support.networks import authors_checkpoint, exported

__all__ = ["authors_checkpoint", "exported"]
