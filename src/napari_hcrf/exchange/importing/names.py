"""The one table of known names, for classes, training folders and labels. Only a whole name counts."""

import re
import unicodedata

from napari_hcrf.review.known import Known

PREDICTED_CLASS = "Tumor: Predicted"
"""The class of the model's regions in exports. Spelt as QuPath spells its own Tumor class."""

_NAMES = {
    Known.TUMOUR: """tumour, tumor, tumours, tumors, tumour tissue, tumor tissue, invasive tumour,
        invasive tumor, abnormal, cancer, cancerous, gastric cancer, invasive cancer, malignant, malignancy,
        carcinoma, invasive carcinoma, gastric carcinoma, intramucosal carcinoma, adenocarcinoma,
        invasive adenocarcinoma, gastric adenocarcinoma, intramucosal adenocarcinoma, tubular adenocarcinoma,
        papillary adenocarcinoma, mucinous adenocarcinoma, well differentiated adenocarcinoma,
        moderately differentiated adenocarcinoma, poorly differentiated adenocarcinoma,
        poorly cohesive carcinoma, signet ring carcinoma, signet ring cell carcinoma,
        squamous cell carcinoma, metastasis, metastases, metastatic carcinoma""",
    Known.BENIGN: """benign, benign tissue, benign mucosa, normal, normal tissue, normal mucosa, healthy,
        healthy tissue, non-tumour, non-tumor, no tumour, no tumor, not tumour, not tumor, tumour-free,
        tumor-free, non-cancer, non-cancerous, no cancer, cancer-free, non-neoplastic, non-malignant,
        negative for carcinoma, negative for malignancy""",
    Known.DYSPLASIA: """dysplasia, dysplastic, low-grade dysplasia, high-grade dysplasia, LGD, HGD,
        intraepithelial neoplasia, low-grade intraepithelial neoplasia,
        high-grade intraepithelial neoplasia""",
    Known.UNSURE: "unsure, not sure, uncertain, indeterminate, equivocal",
    Known.MODEL_TUMOUR: PREDICTED_CLASS,
    Known.NOT_ANALYSED: "not analysed, not analyzed",
}


def name_key(name: str) -> str:
    """What spellings of one name have in common: no case, spacing or final full stop.

    A hyphen is spacing only between letters, as "tumour -" may mean that there is none.
    """
    joined = re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", name).casefold())
    return re.sub(r"(?<=[^\W\d])[-‐–](?=[^\W\d])", "", joined).removesuffix(".")


_MEANINGS = {name_key(name): known for known, names in _NAMES.items() for name in names.split(",")}


def meaning(name: str) -> Known | None:
    """What a name says, or None unless the whole of it is in the table."""
    return _MEANINGS.get(name_key(name))
