FROM python:3.15-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY devskills devskills
RUN python -m venv /opt/devskills \
    && /opt/devskills/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.15-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git \
    && rm -rf /var/lib/apt/lists/* \
    && git config --system safe.directory /repo \
    && useradd --uid 1000 --no-create-home devskills \
    && ln -s /opt/devskills/bin/devskills /usr/local/bin/devskills
COPY --from=build /opt/devskills /opt/devskills
# Whichever id `--user` names can write there.
ENV HOME=/tmp
USER 1000:1000
WORKDIR /repo
ENTRYPOINT ["devskills"]
CMD ["--help"]
