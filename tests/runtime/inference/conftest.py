from support.fake_gpu import fake_gpu

__all__ = ["fake_gpu"]
