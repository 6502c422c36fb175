from filmstrip._archive.locate import expand, natural_order

__all__ = ["expand", "natural_order"]
