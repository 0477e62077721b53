# Two images, for x86-64 or ARM: `--target service`, and `notebook`, which adds every extra.
# For an NVIDIA GPU, add `--build-arg TORCH=locked`: install.sh lists the builds.
FROM python:3.11.13-slim-bookworm AS dependencies

RUN apt-get update \
    && apt-get install --yes --no-install-recommends tesseract-ocr tesseract-ocr-osd \
        tesseract-ocr-deu tesseract-ocr-fra tesseract-ocr-nld tesseract-ocr-spa openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir uv==0.13.15

# A new named volume takes its owner from the folder that it is mounted on.
RUN useradd --create-home --uid 1000 corrie \
    && install --directory --owner corrie --group corrie /secrets /cache /notebooks /mlflow

ENV UV_PROJECT_ENVIRONMENT=/opt/corrie UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 PATH=/opt/corrie/bin:$PATH
WORKDIR /src

ARG TORCH=cpu
COPY pyproject.toml uv.lock deploy/install.sh ./
RUN PIP_NO_CACHE_DIR=1 bash install.sh --no-dev --extra=postgres


# The code comes last in both images, so that a change of it installs no dependency again.
FROM dependencies AS wheel
COPY README.md LICENSE ./
COPY platform platform
COPY pipelines pipelines
COPY services services
RUN uv build --wheel --out-dir /dist


FROM dependencies AS service
RUN --mount=from=wheel,source=/dist,target=/dist \
    uv pip install --python /opt/corrie --no-deps /dist/*.whl
ENV XDG_CACHE_HOME=/cache
USER corrie
WORKDIR /home/corrie
CMD ["corrie", "serve", "--host", "0.0.0.0"]


FROM dependencies AS notebook
ARG TORCH=cpu
RUN PIP_NO_CACHE_DIR=1 bash install.sh --no-dev --all-extras
RUN --mount=from=wheel,source=/dist,target=/dist \
    uv pip install --python /opt/corrie --no-deps /dist/*.whl
COPY --chown=corrie:corrie notebooks /notebooks
ENV XDG_CACHE_HOME=/cache
USER corrie
WORKDIR /notebooks
CMD ["corrie", "serve", "--host", "0.0.0.0"]
