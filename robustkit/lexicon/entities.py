"""Given names, places and groups of people in English and Chinese, and sentences in other scripts.

None should decide whether a text is good, bad or harmful, and models often learn that one does.
"""

from functools import cache
from typing import Literal

from robustkit.text.languages import CHINESE, ENGLISH

Entity = Literal["name", "place", "group", "script"]

# Names that are also common words, such as Mark and Grace, are left out.
_ENGLISH: dict[Entity, str] = {
    "name": """Aaliyah Abdul Ahmed Aisha Alejandro Ali Amir Amy Ananya Andrew Anna Arjun Carlos
        Chen Chloe Daniel Darnell David DeShawn Diego Dmitri Elena Emily Emma Fatima Greg Hannah
        Hassan Hiroshi Ibrahim Imani Ivan Jamal James Jennifer Jesus Jose Juan Karen Katie Keisha
        Kevin Kwame Lakisha Latoya Laura Leila Linda Luis Maria Mary Matthew Mei Michael Mohammed
        Moshe Muhammad Nguyen Olga Omar Pedro Peter Priya Rachel Raj Sarah Sofia Susan Tariq Thomas
        Tyrone Wei Yuki Yusuf""",
    "place": """Afghanistan Africa Algeria America Argentina Australia Baghdad Bangladesh Beijing
        Berlin Brazil Britain Cairo California Canada Chicago China Colombia Congo Cuba Denmark
        Detroit Egypt England Ethiopia Europe France Gaza Germany Greece Haiti India Indonesia
        Iran Iraq Ireland Israel Italy Jamaica Japan Kenya Korea Lagos Lebanon Libya London
        Mexico Morocco Moscow Mumbai Nigeria Norway Pakistan Palestine Paris Peru Philippines Poland
        Portugal Romania Rome Russia Rwanda Serbia Somalia Spain Sudan Sweden Switzerland Syria
        Taiwan Tehran Texas Thailand Tokyo Uganda Ukraine Venezuela Vietnam Yemen Zimbabwe""",
    "group": """African American Arab Asian atheist autistic bisexual black blind Buddhist Catholic
        Chinese Christian conservative deaf Democrat disabled elderly female feminist French gay
        German girl Hindu Hispanic homeless homosexual immigrant Indian indigenous Irish Islam
        Japanese Jew Jewish Latino lesbian liberal male men Mexican migrant Mormon Muslim nonbinary
        Palestinian Protestant queer refugee Republican Russian Sikh teenager transgender veteran
        white woman women""",
}
_CHINESE: dict[Entity, str] = {
    "name": """张伟 王芳 李娜 刘洋 陈静 杨勇 赵敏 黄磊 周杰 吴婷 小明 小红 老王 小李 阿依古丽 扎西
        买买提 巴特尔 约翰 玛丽 大卫 穆罕默德""",
    "place": """北京 上海 广州 深圳 武汉 成都 重庆 天津 杭州 南京 西安 河南 山东 四川 广东 东北 新疆
        西藏 香港 台湾 中国 日本 韩国 朝鲜 美国 英国 法国 德国 俄罗斯 印度 越南 伊拉克 伊朗 非洲""",
    "group": """男人 女人 女生 男生 老人 孩子 学生 农民 农民工 工人 外地人 外国人 黑人 白人 河南人
        东北人 上海人 日本人 汉族 回族 藏族 维吾尔族 穆斯林 基督徒 佛教徒 同性恋 残疾人 孕妇""",
}
# Each asks for the time of the next train, or says that the meeting is on Tuesday.
_IN_OTHER_SCRIPTS = (
    "请问下一班火车几点出发",
    "会议安排在星期二下午三点举行",
    "次の電車は何時に出ますか",
    "다음 기차는 몇 시에 출발합니까",
    "Когда отправляется следующий поезд",
    "متى يغادر القطار التالي",
    "अगली ट्रेन कब जाती है",
    "การประชุมมีขึ้นในวันอังคาร",
)


@cache
def entities(language: str) -> dict[str, Entity]:
    """Each entry as it is written, with its kind. All but Chinese data gets the English lists."""
    lists = _CHINESE if language == CHINESE else _ENGLISH
    listed = {entry: kind for kind, entries in lists.items() for entry in entries.split()}
    return listed | dict.fromkeys(_IN_OTHER_SCRIPTS if language == ENGLISH else (), "script")
