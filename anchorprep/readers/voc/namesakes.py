"""Some sets have an XML file for each class of a photo. Read apart, each would teach the others as background."""

from collections import defaultdict

from anchorprep.readers.parsed import Parsed, some_of


def merge_by_photo(parsed: Parsed) -> None:
    """Files that agree on a photo's name and size, and share no class, are one image if one photo serves them all."""
    by_name = defaultdict(list)
    for image, name in enumerate(parsed.file_name.tolist()):
        by_name[name].append(image)
    if len(by_name) == len(parsed.file_name):
        return
    starts, merged, doubtful = parsed.box_image.searchsorted(range(len(parsed.file_name) + 1)), [], []
    for name, images in by_name.items():
        classes = [
            kind for image in images for kind in set(parsed.box_class[starts[image] : starts[image + 1]].tolist())
        ]
        sizes = {parsed.size[:, image].tobytes() for image in images}
        if len(images) < 2 or len(sizes) > 1 or len(set(classes)) < len(classes):
            continue
        folders = {parsed.image_id[image].rpartition("/")[0].rpartition("/")[2] for image in images}
        photos = parsed.pictures.find(name)
        if not photos:
            doubtful.append(name)
        elif len(photos) == 1 and _serves_all(photos[0], folders):
            parsed.same_photo |= dict.fromkeys(images[1:], images[0])
            merged.append(name)
    if merged:
        parsed.warnings += (f"{parsed.source.path}: merged the several XML files of {some_of(merged)}",)
    if doubtful:
        parsed.warnings += (
            f"{parsed.source.path}: several XML files name {some_of(doubtful)}, and are read as separate images; "
            "if they share a photo, pass --images DIR so that they are merged",
        )


def _serves_all(photo: str, folders: set[str]) -> bool:
    """A photo within one of several folders of XML files is that folder's own."""
    return len(folders) == 1 or folders.isdisjoint(photo.split("/"))
