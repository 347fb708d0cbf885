"""Sentences in several scripts, each with a translation that is nearly the same, and a model that looks answers up."""

from seqlens.core.examples import Candidate, Prediction

# By the tokenizer that sacreBLEU's users choose for them: pairs of a reference and an output.
SENTENCES = {
    "chinese": (
        "zh",
        [
            ("他们明天要坐火车去北京看朋友。", "他们今天要坐火车去北京看朋友。"),
            ("Tom 在 2019 年买了一台 MacBook Pro。", "Tom在2019年卖了一台MacBook Pro。"),
            ("这家叫さくら的饭馆离学校不太远。", "这家叫さくら的饭馆离学校很远。"),
        ],
    ),
    "japanese": (
        "ja-mecab",
        [
            ("私は毎朝コーヒーを飲みながら新聞を読みます。", "私は毎晩コーヒーを飲みながら新聞を読みます。"),
            ("東京都知事選挙の結果が発表された。", "東京都知事選挙の結果を発表した。"),
        ],
    ),
    "thai": (
        "char",
        [
            ("ฉันชอบกินข้าวผัดกับเพื่อนตอนเย็น", "ฉันชอบกินข้าวผัดกับน้องตอนเย็น"),
            ("พรุ่งนี้เราจะไปเชียงใหม่ ถ้าฝนไม่ตก", "วันนี้เราจะไปเชียงใหม่ ถ้าฝนไม่ตก"),
        ],
    ),
    "khmer": ("char", [("ខ្ញុំចូលចិត្តអានសៀវភៅនៅពេលល្ងាច", "ខ្ញុំចូលចិត្តអានសៀវភៅនៅពេលព្រឹក")]),
    "lao": ("char", [("ຂ້ອຍມັກກິນເຂົ້າໜຽວກັບໝູ່ຕອນແລງ", "ຂ້ອຍມັກກິນເຂົ້າໜຽວກັບໝູ່ຕອນເຊົ້າ")]),
    "burmese": ("char", [("ကျွန်တော်မနက်ဖြန်ကျောင်းသွားမယ်", "ကျွန်တော်ဒီနေ့ကျောင်းသွားမယ်")]),
    "korean": ("13a", [("나는 매일 아침 공원에서 천천히 걷는다.", "나는 매일 아침 공원에서 빨리 걷는다.")]),
    "english": (
        "13a",
        [
            ("The poet 李白 was born far to the west.", "The poet 李白 was born in the west."),
            ("We met at the こまち café, near the station.", "We met at the こまち café near a station."),
        ],
    ),
}


class Lookup:
    """A model that has a fixed answer to each source."""

    source_units = "words"

    def __init__(self, answers, target_units="words"):
        self.answers = answers
        self.target_units = target_units

    def search(self, examples, options):
        texts = [self.answers[example.source] for example in examples]
        return [Prediction([Candidate(text, -1.0, -1.0, text.split(), [], None, False)]) for text in texts]
