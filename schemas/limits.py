"""Stated limits. Each may rise in a later release, and none may fall."""

ID_LENGTH = 512  # characters; at four bytes each, this still fits a PostgreSQL index entry
TEXT_LENGTH = 20_000  # characters of an item's text
RESPONSE_LENGTH = 512  # characters
HINTS = 10_000  # before one answer
SKILLS = 32  # of one item
PARTS = 100  # of one item
FEATURES = 200  # of one item, or of one part
EMBEDDING = 4_096  # numbers of one item
FEATURE_NAMES = 10_000  # distinct ones, among all shared items and their parts
CATEGORIES = 200_000  # distinct pairs of a feature and a text, among all shared items
CLASS_FEATURE_NAMES, CLASS_CATEGORIES = 1_000, 10_000  # among one class's own items
GROUP = 200  # consecutive answers asked together
ELAPSED_MS = 2**53  # the largest whole number that JSON readers keep exactly

BODY_BYTES = 16 * 2**20
UNPACKED_BYTES = 128 * 2**20  # of an upload that is compressed, as workbooks are
UPLOAD_SECONDS = 600
MEMBERS = 100_000  # students that one request adds to classes or removes
BATCH = 10_000  # answers, items or pairs in one request
CANDIDATES = 10_000  # items to predict in one request, a batch's all together
BATCH_REQUESTS = 1_000
PAGE = 10_000
NEIGHBOURS = 1_000
SIMILAR_TO = 100  # items whose common neighbours one request asks for
RECOMMENDATIONS = 100
RECENT = 1_000  # latest answers whose items a recommendation passes over
DAYS = 366  # of live quality

PAGE_BYTES = 8 * 2**20  # of items; a page ends early, with a cursor, rather than pass this
SEARCHED = 100_000  # items or students that one page of a search looks through
RENDERED = 10  # items of a page that has their texts as HTML
SUGGESTIONS_PAGE = 1_000
COMPARISONS = 4_000_000  # that one page of suggestions makes: its items times the tagged ones
GROUPED = 2_000  # items that one page of groups is made from
STATISTICS_PAGE = 1_000
STATISTICS_ANSWERS = 300_000  # that one page of item statistics reads
PREREQUISITES = 100  # of one skill
CLASS = 1_000  # students in one request for mastery
CLASS_CELLS = 50_000  # its students times its skills
HISTORY_POINTS = 1_000
DAYS_AHEAD = 366  # of the moment that mastery or a recommendation is asked for
